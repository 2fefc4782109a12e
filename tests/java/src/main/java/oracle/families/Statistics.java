package oracle.families;

import static org.nd4j.linalg.api.buffer.DataType.*;

import oracle.Family;
import oracle.Sample;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.impl.reduce.SufficientStatistics;
import org.nd4j.linalg.api.ops.impl.transforms.BinCount;
import org.nd4j.linalg.api.ops.impl.transforms.HistogramFixedWidth;
import org.nd4j.linalg.api.ops.impl.transforms.custom.*;
import org.nd4j.linalg.factory.Nd4j;

public final class Statistics extends Family {
  public Statistics() {
    moments();
    clipping();
    scans();
    ranks();
    counts();
    sets();
    tests();
  }

  private static SDVariable floats(Sample g, float... values) {
    return g.fed(Nd4j.createFromArray(values));
  }

  private static SDVariable ints(Sample g, int... values) {
    return g.fed(Nd4j.createFromArray(values));
  }

  private void moments() {
    add("moments", g -> g.sd.math().moments(g.normal(2, 3, 4), new int[] {0, 2}, false));
    add("moments kept", g -> g.sd.math().moments(g.normal(DOUBLE, 2, 3, 4), new int[] {-1}, true));
    add("moments by input", g -> g.op("moments", g.normal(2, 3, 4), g.ints(1)).bargs(true).outs(2));
    add("moments of all", g -> g.op("moments", g.normal(2, 3)).outs(2));
    add("moments int", g -> g.op("moments", g.integers(INT, 0, 9, 2, 3)).iargs(1).outs(FLOAT, FLOAT));
    add("normalizeMoments", g -> g.sd.math().normalizeMoments(g.uniform(5, 9), g.normal(4), g.uniform(3, 5, 4), 0));
    add("normalizeMoments shifted", g -> g.sd.math().normalizeMoments(g.integers(DOUBLE, 5, 9), g.normal(DOUBLE, 4), g.integers(DOUBLE, 3, 5, 4), 1.5));
    add("sufficient statistics", g -> g.op("sufficient_statistics", g.normal(2, 3, 4), g.ints(0, 1)).outs(3));
    add("sufficient statistics shifted", g -> g.op("sufficient_statistics", g.normal(2, 3), g.ints(0)).targs(1.5).outs(4));
    add("sufficient statistics shifted by input", g -> new SufficientStatistics(g.sd, g.normal(2, 3), g.ints(-1), g.normal()).outputVariables());
    add("zeroFraction", g -> g.sd.math().zeroFraction(g.integers(FLOAT, 0, 3, 3, 5)));
    add("zeroFraction int", g -> g.sd.math().zeroFraction(g.integers(INT, 0, 3, 3, 5)));
    add("zeroFraction empty", g -> g.sd.math().zeroFraction(g.normal(0, 2)));
  }

  private void clipping() {
    add("clipByNorm", g -> g.sd.math().clipByNorm(g.normal(3, 4), 1.5));
    add("clipByNorm along", g -> g.sd.math().clipByNorm(g.normal(5, 4), 1.8, 1));
    add("clipByNorm along two", g -> g.sd.math().clipByNorm(g.normal(DOUBLE, 2, 5, 2), 1.8, 0, -1));
    add("clipByNorm zeros", g -> g.sd.math().clipByNorm(g.uniform(0, 0, 3), 0));
    add("clipbynorm both limits", g -> g.op("clipbynorm", g.normal(5, 4), g.uniform(1, 2)).targs(0.5).out());
    add("clipByAvgNorm", g -> g.sd.math().clipByAvgNorm(g.normal(DOUBLE, 3, 4), 0.1));
    add("clipByAvgNorm along", g -> g.sd.math().clipByAvgNorm(g.normal(DOUBLE, 5, 4), 0.45, 1));
    add("global norm", g -> g.op("clip_by_global_norm", g.normal(2, 3), g.normal(4)).targs(1.5).outs(3));
    add("global norm within", g -> g.op("clip_by_global_norm", g.normal(2, 3)).targs(50).outs(2));
  }

  private void scans() {
    for (boolean exclusive : new boolean[] {false, true}) {
      for (boolean reverse : new boolean[] {false, true}) {
        add("scans exclusive " + exclusive + " reverse " + reverse, g -> {
          SDVariable x = g.normal(2, 5, 3);
          return new SDVariable[] {
            g.sd.cumsum(x, exclusive, reverse, 1), g.sd.cumprod(x, exclusive, reverse, -1),
            g.sd.cumsum(x, exclusive, reverse, 0, 2), g.op("cumsum", x).iargs(exclusive ? 1 : 0, reverse ? 1 : 0).out()
          };
        });
      }
    }
    add("cumsum long", g -> g.sd.cumsum(g.normal(DOUBLE, 2, 37), 1));
    add("cumprod int", g -> g.sd.cumprod(g.integers(INT, 1, 4, 6), 0));
    add("cumsum by input", g -> g.op("cumsum", g.normal(3, 4), g.ints(0)).iargs(0, 1, 1).out());
    add("cumsum scalar", g -> g.op("cumsum", g.normal()).iargs(1, 0).out());
    add("cumsum empty", g -> g.sd.cumsum(g.normal(0, 3), 1));
    add("cumsum special", g -> g.sd.cumsum(floats(g, 1, 2, Float.POSITIVE_INFINITY, 3, Float.NaN, 1), true, false, 0));
  }

  private void ranks() {
    add("topK", g -> new TopK(g.sd, g.normal(2, 6), 3, true).outputVariables());
    add("top_k", g -> g.op("top_k", g.normal(2, 2, 6)).iargs(3).outs(FLOAT, LONG));
    add("top_k sorted", g -> g.op("top_k", g.normal(2, 6)).iargs(3).bargs(true).outs(FLOAT, INT));
    add("top_k unsorted", g -> g.op("top_k", g.normal(2, 6)).iargs(3).bargs(false).outs(FLOAT, INT));
    add("top_k by input", g -> g.op("top_k", g.normal(2, 6), g.sd.constant(4)).iargs(1).outs(FLOAT, INT));
    add("top_k by input after 0", g -> g.op("top_k", g.normal(2, 6), g.sd.constant(4)).iargs(0).outs(FLOAT, INT));
    add("top_k int", g -> g.op("top_k", ints(g, 3, -7, 9, 0, 4)).iargs(5).outs(INT, INT));
    add("top_k ties", g -> g.op("top_k", ints(g, 1, 5, 5, 2, 5)).iargs(3).outs(INT, INT));
    for (int k : new int[] {1, 2, 4}) {
      add("top_k many ties " + k, g -> g.op("top_k", g.integers(FLOAT, 0, 4, 12, 7)).iargs(k).outs(FLOAT, INT));
      add("top_k unsorted ties " + k, g -> g.op("top_k", g.integers(FLOAT, 0, 4, 12, 7)).iargs(k).bargs(false).outs(FLOAT, INT));
      add("in_top_k many ties " + k, g -> g.op("in_top_k", g.integers(FLOAT, 0, 4, 16, 5), g.integers(INT, 0, 5, 16)).iargs(k).out(BOOL));
    }
    add("inTopK", g -> new InTopK(g.sd, g.normal(8, 5), g.integers(INT, 0, 5, 8), 2).outputVariable());
    add("in_top_k", g -> g.op("in_top_k", g.normal(8, 5), g.integers(LONG, -1, 6, 8)).iargs(3).out(BOOL));
    add("in_top_k ties", g -> g.op("in_top_k", g.uniform(1, 1, 3, 3), ints(g, 0, 1, 2)).iargs(1).out(BOOL));
    add("nth_element", g -> g.op("nth_element", g.normal(2, 3, 5), g.sd.constant(1)).out());
    add("nth_element reversed", g -> g.op("nth_element", g.integers(INT, 0, 50, 3, 5), g.sd.constant(1)).iargs(1).out());
    add("nth_element vector", g -> g.op("nth_element", g.normal(5), g.sd.constant(3)).iargs(0).out());
    for (int way = 0; way < 3; way++) {
      int chosen = way;
      add("percentile way " + way, g -> {
        SDVariable x = g.normal(2, 3, 6);
        return new SDVariable[] {
          g.op("percentile", x).targs(50, chosen).iargs(2).out(), g.op("percentile", x).targs(20, chosen).iargs(2).out(),
          g.op("percentile", x).targs(33, chosen, 1).iargs(0, 2).out(), g.op("percentile", x).targs(90, chosen).out()
        };
      });
    }
    add("percentile default", g -> g.op("percentile", g.normal(DOUBLE, 3, 7)).targs(70).iargs(1).out());
  }

  private void counts() {
    add("bincount", g -> g.op("bincount", g.integers(INT, 0, 5, 3, 4)).out(INT));
    add("bincount at least", g -> new BinCount(g.sd, g.integers(INT, 0, 5, 9), null, 8, null, INT).outputVariable());
    add("bincount at most", g -> g.op("bincount", g.integers(INT, 0, 6, 12)).iargs(0, 3).out(INT));
    add("bincount typed", g -> g.op("bincount", g.integers(INT, 0, 6, 12)).iargs(0, 9, 5).out(FLOAT));
    add("bincount weights", g -> g.op("bincount", g.integers(INT, 0, 5, 9), g.normal(9)).out(FLOAT));
    add("bincount lengths", g -> g.op("bincount", g.integers(INT, 0, 5, 9), g.sd.constant(7), g.sd.constant(9)).out(INT));
    add("bincount lengths cut", g -> g.op("bincount", g.integers(INT, 0, 5, 9), g.sd.constant(1), g.sd.constant(3)).out(INT));
    add("bincount weights and lengths", g -> g.op("bincount", g.integers(INT, 0, 5, 9), g.normal(9), g.sd.constant(7), g.sd.constant(9)).out(FLOAT));
    add("bincount empty weights", g -> g.op("bincount", g.integers(INT, 0, 5, 9), g.normal(0)).out(FLOAT));
    add("histogram", g -> g.op("histogram", g.normal(4, 5)).iargs(4).out(LONG));
    add("histogram int", g -> g.op("histogram", ints(g, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)).iargs(4).out(LONG));
    add("histogram constant", g -> g.op("histogram", floats(g, 2, 2, 2)).iargs(3).out(LONG));
    add("fixed width", g -> new HistogramFixedWidth(g.sd, g.normal(4, 5), floats(g, -1, 1), g.sd.constant(5)).outputVariable());
    add("fixed width default", g -> new HistogramFixedWidth(g.sd, g.normal(20), floats(g, -1, 1), null).outputVariable());
    add("fixed width edges", g -> g.op("histogram_fixed_width", floats(g, -1, 0, 1, 2, 3, 4, 5, 6), floats(g, 0, 5)).iargs(5).out(LONG));
    add("fixed width int", g -> g.op("histogram_fixed_width", ints(g, -1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11), ints(g, 0, 12)).iargs(4).out(LONG));
    add("confusion typed", g -> g.sd.math().confusionMatrix(g.integers(INT, 0, 3, 12), g.integers(INT, 0, 4, 12), FLOAT));
    add("confusion classes", g -> g.sd.math().confusionMatrix(g.integers(INT, 0, 3, 12), g.integers(INT, 0, 3, 12), 5));
    add("confusion weights", g -> g.sd.math().confusionMatrix(ints(g, 0, 1, 2), ints(g, 1, 1, 0), ints(g, 4, 5, 6)));
    add("confusion weights and classes", g -> g.sd.math().confusionMatrix(ints(g, 0, 1, 2), ints(g, 1, 1, 0), floats(g, 1.5f, 2.5f, 6), 4));
    add("confusion repeats", g -> g.op("confusion_matrix", ints(g, 0, 0, 1), ints(g, 1, 1, 1)).out(LONG));
    add("confusion weighted repeats", g -> g.op("confusion_matrix", ints(g, 0, 0, 1), ints(g, 1, 1, 1), floats(g, 1.5f, 2.25f, 6)).dargs(FLOAT).out(FLOAT));
  }

  private void sets() {
    add("unique", g -> new Unique(g.sd, g.integers(FLOAT, -3, 4, 12)).outputVariables());
    add("unique matrix", g -> g.op("unique", g.integers(INT, -3, 4, 3, 4)).outs(INT, LONG));
    add("uniqueWithCounts", g -> new UniqueWithCounts(g.sd, g.integers(LONG, -3, 4, 12)).outputVariables());
    add("unique zeros", g -> g.op("unique_with_counts", floats(g, -0f, 1, 0, 1)).outs(FLOAT, LONG, LONG));
    add("listDiff", g -> g.sd.math().listDiff(g.integers(INT, 0, 6, 10), ints(g, 1, 3, 9)));
    add("listdiff float", g -> g.op("listdiff", floats(g, 1.5f, 2, 1.5f, 4), floats(g, 2)).outs(FLOAT, LONG));
    for (DataType type : new DataType[] {FLOAT, DOUBLE, HALF, INT, UBYTE}) {
      add("hashcode " + type, g -> g.op("hashcode", g.integers(type, type == UBYTE ? 0 : -99, 99, 4, 5)).out(LONG));
    }
    add("hashcode of many floats", g -> g.op("hashcode", g.integers(FLOAT, -9, 9, 1100)).out(LONG));
    for (int size : new int[] {32, 33, 100, 1100}) {
      add("hashcode of " + size, g -> g.op("hashcode", g.integers(BYTE, -9, 9, size)).out(LONG));
    }
  }

  private void tests() {
    float[][] lists = {{1, 2, 3}, {1, 2, 2}, {1, 3, 2}, {5}, {1, Float.NaN, 3}};
    for (float[] list : lists) {
      add("order of " + java.util.Arrays.toString(list), g -> {
        SDVariable x = floats(g, list);
        return new SDVariable[] {g.sd.math().isNonDecreasing(x), g.sd.math().isStrictlyIncreasing(x)};
      });
    }
    add("order of a matrix", g -> g.sd.math().isNonDecreasing(g.fed(Nd4j.createFromArray(new int[][] {{1, 3}, {2, 4}}))));
    add("order of nothing", g -> g.sd.math().isStrictlyIncreasing(g.normal(0)));
    add("isNumericTensor", g -> g.sd.isNumericTensor(g.normal(2)));
    add("is_numeric_tensor bool", g -> g.op("is_numeric_tensor", g.bools(2)).out(BOOL));
  }
}
