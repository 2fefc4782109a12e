package oracle.families;

import static org.nd4j.linalg.api.buffer.DataType.*;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import oracle.Family;
import oracle.Sample;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.ops.impl.indexaccum.custom.ArgAmax;
import org.nd4j.linalg.api.ops.impl.indexaccum.custom.ArgAmin;
import org.nd4j.linalg.api.ops.impl.reduce.bool.IsInf;
import org.nd4j.linalg.api.ops.impl.reduce.bool.IsNaN;
import org.nd4j.linalg.api.ops.impl.reduce.custom.LogSumExp;
import org.nd4j.linalg.api.ops.impl.reduce3.EqualsWithEps;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.indexing.conditions.Condition;
import org.nd4j.linalg.indexing.conditions.Conditions;

public final class Reductions extends Family {
  private interface Reducer {
    SDVariable of(SameDiff sd, SDVariable x, boolean keep, int... axes);
  }

  private interface Distance {
    SDVariable of(SameDiff sd, SDVariable x, SDVariable y, boolean keep, int... axes);
  }

  public Reductions() {
    legacy();
    axesAsInputs();
    conditions();
    distances();
    custom();
    positions();
  }

  private static SDVariable special(Sample g) {
    float nan = Float.NaN, inf = Float.POSITIVE_INFINITY;
    return g.fed(Nd4j.createFromArray(new float[][] {{1, -2, 0}, {1, nan, 2}, {inf, 1, 2}, {-inf, -inf, -inf}}));
  }

  private static SDVariable infinite(Sample g) {
    float inf = Float.POSITIVE_INFINITY;
    return g.fed(Nd4j.createFromArray(new float[][] {{1, inf, inf}, {2, -inf, 1}, {inf, inf, inf}}));
  }

  private static SDVariable noAxes(Sample g) {
    return g.sd.constant(Nd4j.empty(INT));
  }

  private void legacy() {
    Map<String, Reducer> all = new LinkedHashMap<>();
    all.put("sum", (sd, x, keep, axes) -> sd.sum(x, keep, axes));
    all.put("max", (sd, x, keep, axes) -> sd.max(x, keep, axes));
    all.put("min", (sd, x, keep, axes) -> sd.min(x, keep, axes));
    all.put("prod", (sd, x, keep, axes) -> sd.prod(x, keep, axes));
    all.put("asum", (sd, x, keep, axes) -> sd.math().asum(x, keep, axes));
    all.put("amax", (sd, x, keep, axes) -> sd.math().reduceAMax(x, keep, axes));
    all.put("amin", (sd, x, keep, axes) -> sd.math().reduceAmin(x, keep, axes));
    all.put("mean", (sd, x, keep, axes) -> sd.mean(x, keep, axes));
    all.put("amean", (sd, x, keep, axes) -> sd.math().reduceAmean(x, keep, axes));
    all.put("norm1", (sd, x, keep, axes) -> sd.norm1(x, keep, axes));
    all.put("norm2", (sd, x, keep, axes) -> sd.norm2(x, keep, axes));
    all.put("normmax", (sd, x, keep, axes) -> sd.normmax(x, keep, axes));
    all.put("squaredNorm", (sd, x, keep, axes) -> sd.squaredNorm(x, keep, axes));
    all.put("countZero", (sd, x, keep, axes) -> sd.math().countZero(x, keep, axes));
    all.put("countNonZero", (sd, x, keep, axes) -> sd.math().countNonZero(x, keep, axes));
    all.put("variance", (sd, x, keep, axes) -> sd.variance(x, false, keep, axes));
    all.put("corrected variance", (sd, x, keep, axes) -> sd.variance(x, true, keep, axes));
    all.put("deviation", (sd, x, keep, axes) -> sd.standardDeviation(x, false, keep, axes));
    all.put("corrected deviation", (sd, x, keep, axes) -> sd.standardDeviation(x, true, keep, axes));
    all.forEach((name, reducer) -> {
      add(name, g -> layouts(g, reducer, g.normal(2, 3, 4)));
      add(name + " double", g -> reducer.of(g.sd, g.normal(DOUBLE, 3, 4), false, 1));
      add(name + " half", g -> reducer.of(g.sd, g.normal(HALF, 3, 4), false, 1));
      if (!name.endsWith("variance") && !name.endsWith("deviation")) {
        add(name + " int", g -> reducer.of(g.sd, g.integers(INT, -3, 4, 3, 4), false, 1));
        add(name + " bytes", g -> reducer.of(g.sd, g.integers(UBYTE, 200, 250, 2, 3), false, 1));
      }
      add(name + " scalar", g -> reducer.of(g.sd, g.uniform(-2, -1), false));
      // Whether ND4J's maximum keeps a NaN depends on where it lies in memory.
      boolean isExtreme = name.endsWith("max") || name.endsWith("min");
      add(name + " special", g -> reducer.of(g.sd, isExtreme ? infinite(g) : special(g), false, 1));
    });
    // Most others crash the native library on an empty array.
    for (String name : List.of("sum", "max", "min", "prod", "mean")) {
      add(name + " of none", g -> all.get(name).of(g.sd, g.normal(2, 0), false, 1));
      add(name + " of nothing at all", g -> all.get(name).of(g.sd, g.normal(2, 0), false));
      add(name + " empty", g -> all.get(name).of(g.sd, g.normal(0, 3), false, 1));
    }
    Map<String, Reducer> entropies = new LinkedHashMap<>();
    entropies.put("entropy", (sd, x, keep, axes) -> sd.math().entropy(x, keep, axes));
    entropies.put("logEntropy", (sd, x, keep, axes) -> sd.math().logEntropy(x, keep, axes));
    entropies.put("shannonEntropy", (sd, x, keep, axes) -> sd.math().shannonEntropy(x, keep, axes));
    entropies.forEach((name, reducer) -> {
      add(name, g -> layouts(g, reducer, g.uniform(0.1, 0.9, 2, 3, 4)));
      add(name + " with zeros", g -> reducer.of(g.sd, g.fed(Nd4j.createFromArray(new float[][] {{0, .5f, .5f}, {-.5f, .2f, .3f}})), false, 1));
    });
    add("any and all", g -> {
      SDVariable x = g.bools(4, 2, 2);
      return new SDVariable[] {g.sd.any(x), g.sd.all(x), g.sd.any(x, -1), g.sd.all(x, 1), g.sd.any(x, 1, 2)};
    });
    add("any of none", g -> g.sd.any(g.bools(2, 0), 1));
    add("all of none", g -> g.sd.all(g.bools(2, 0), 1));
    add("any float", g -> g.sd.any(g.integers(FLOAT, -1, 2, 8, 2), 1));
    add("all float", g -> g.sd.all(g.integers(FLOAT, -1, 2, 8, 2), 1));
    add("hasnan", g -> new IsNaN(g.sd, special(g), new int[] {1}).outputVariable());
    add("hasinf", g -> new IsInf(g.sd, special(g), new int[] {1}).outputVariable());
    add("mean of longs", g -> g.sd.mean(g.integers(LONG, 200, 250, 2, 3), 1));
  }

  private static SDVariable[] layouts(Sample g, Reducer reducer, SDVariable x) {
    return new SDVariable[] {
      reducer.of(g.sd, x, false), reducer.of(g.sd, x, true), reducer.of(g.sd, x, false, -1),
      reducer.of(g.sd, x, true, 1), reducer.of(g.sd, x, false, 2, 0)
    };
  }

  private void axesAsInputs() {
    add("sum by input", g -> g.sd.math().sum(g.normal(2, 3, 4), g.ints(0, -1), true));
    add("norm2 by input", g -> g.sd.math().norm2(g.normal(2, 3, 4), g.ints(1), true));
    add("sum over no axes", g -> g.sd.math().sum(g.normal(2, 3), noAxes(g), false));
    add("mean over no axes", g -> g.sd.math().mean(g.normal(2, 3), noAxes(g), false));
    add("norm1 over no axes", g -> g.sd.math().norm1(g.normal(2, 3), noAxes(g), false));
    add("squaredNorm over no axes", g -> g.sd.math().squaredNorm(g.normal(2, 3), noAxes(g), true));
    add("amax over no axes", g -> g.sd.math().reduceAMax(g.normal(2, 3), noAxes(g), false));
  }

  private static int[] orAll(int[] axes) {
    return axes.length == 0 ? new int[] {0, 1, 2} : axes;
  }

  private void conditions() {
    List<Condition> conditions = List.of(
        Conditions.equals(1), Conditions.notEquals(1), Conditions.epsEquals(1.2, 0.3), Conditions.lessThan(0),
        Conditions.greaterThan(1), Conditions.lessThanOrEqual(-1), Conditions.greaterThanOrEqual(2),
        Conditions.absLessThan(1), Conditions.absGreaterThan(1), Conditions.isNan(), Conditions.isInfinite(),
        Conditions.isFinite());
    for (Condition condition : conditions) {
      String name = conditions.indexOf(condition) + " " + condition.getClass().getSimpleName();
      add("count " + name, g -> g.sd.matchConditionCount(special(g), condition, false, 1));
      add("first and last " + name, g -> {
        SDVariable x = g.integers(FLOAT, -2, 3, 6, 4);
        return new SDVariable[] {g.sd.math().firstIndex(x, condition, 1), g.sd.math().lastIndex(x, condition, 1)};
      });
    }
    Condition positive = Conditions.greaterThan(0.5);
    add("count layouts", g -> layouts(g, (sd, x, keep, axes) -> sd.matchConditionCount(x, positive, keep, axes), g.normal(2, 3, 4)));
    add("first layouts", g -> layouts(g, (sd, x, keep, axes) -> sd.math().firstIndex(x, positive, keep, orAll(axes)), g.normal(2, 3, 4)));
    add("last layouts", g -> layouts(g, (sd, x, keep, axes) -> sd.math().lastIndex(x, positive, keep, orAll(axes)), g.normal(2, 3, 4)));
    add("count of all", g -> g.sd.matchConditionCount(g.normal(3, 4), positive));
    add("count ints", g -> g.sd.matchConditionCount(g.integers(INT, -2, 3, 4, 4), Conditions.lessThan(1.5), 1));
    add("first int", g -> g.sd.math().firstIndex(g.integers(INT, -2, 3, 4, 4), Conditions.lessThan(1.5), 1));
  }

  private void distances() {
    Map<String, Distance> all = new LinkedHashMap<>();
    all.put("manhattan", (sd, x, y, keep, axes) -> sd.math().manhattanDistance(x, y, keep, false, axes));
    all.put("euclidean", (sd, x, y, keep, axes) -> sd.math().euclideanDistance(x, y, keep, false, axes));
    all.put("cosineSimilarity", (sd, x, y, keep, axes) -> sd.math().cosineSimilarity(x, y, keep, false, axes));
    all.put("cosineDistance", (sd, x, y, keep, axes) -> sd.math().cosineDistance(x, y, keep, false, axes));
    all.put("jaccard", (sd, x, y, keep, axes) -> sd.math().jaccardDistance(x, y, keep, false, axes));
    all.put("hamming", (sd, x, y, keep, axes) -> sd.math().hammingDistance(x, y, keep, false, axes));
    all.put("dot", (sd, x, y, keep, axes) -> sd.dot(x, y, axes));
    all.put("equalsWithEps", (sd, x, y, keep, axes) -> new EqualsWithEps(sd, x, y, 1.5, axes).outputVariable());
    all.forEach((name, distance) -> {
      add(name, g -> {
        SDVariable y = g.integers(FLOAT, 1, 4, 2, 3, 4);
        return layouts(g, (sd, x, keep, axes) -> distance.of(sd, x, y, keep, axes), g.integers(FLOAT, 1, 4, 2, 3, 4));
      });
      add(name + " double", g -> distance.of(g.sd, g.normal(DOUBLE, 3, 4), g.normal(DOUBLE, 3, 4), false, 0));
      add(name + " int", g -> distance.of(g.sd, g.integers(INT, 1, 4, 3, 4), g.integers(INT, 1, 4, 3, 4), false, 1));
      add(name + " to a vector", g -> distance.of(g.sd, g.normal(3, 4), g.normal(4), false, 1));
      add(name + " to a row", g -> distance.of(g.sd, g.normal(3, 4), g.normal(1, 4), false, 1));
      add(name + " of zeros", g -> distance.of(g.sd, g.uniform(0, 0, 2, 3), g.uniform(0, 0, 2, 3), false, 1));
    });
    add("dot to a column", g -> g.sd.dot(g.normal(3, 3), g.normal(3), 0));
    add("dot of other shapes", g -> g.sd.dot(g.normal(1, 4), g.normal(4)));
  }

  private void custom() {
    for (String op : "sum max min prod mean norm1 norm2 norm_max sqnorm variance stdev logsumexp".split(" ")) {
      String name = "reduce_" + op;
      add(name, g -> {
        SDVariable x = g.normal(2, 3, 4);
        return new SDVariable[] {
          g.op(name, x).out(), g.op(name, x).iargs(0, -1).out(), g.op(name, x).iargs(1).targs(1).out(),
          g.op(name, x, g.ints(-2)).out()
        };
      });
      add(name + " flags", g -> g.op(name, g.normal(2, 3, 4)).iargs(2).bargs(true, true).out());
      add(name + " floats", g -> g.op(name, g.normal(2, 3, 4)).iargs(2).targs(0, 1).out());
      add(name + " both axes", g -> g.op(name, g.normal(2, 3, 4), g.ints(0)).iargs(2).out());
      add(name + " empty axes", g -> g.op(name, g.normal(2, 3), noAxes(g)).out());
    }
    add("reduce_sum long", g -> g.op("reduce_sum", g.integers(LONG, -9, 9, 2, 3)).iargs(1).out());
    add("reduce_mean bytes", g -> g.op("reduce_mean", g.integers(UBYTE, 200, 250, 2, 3)).iargs(1).out(FLOAT));
    add("reduce_mean int", g -> g.op("reduce_mean", g.integers(INT, -9, 9, 2, 3)).iargs(1).out(FLOAT));
    add("logSumExp", g -> layouts(g, (sd, x, keep, axes) -> new LogSumExp(sd, x, keep, axes).outputVariable(), g.normal(2, 3, 4)));
    add("logSumExp large", g -> g.sd.math().logSumExp(g.uniform(500, 505, 2, 3), 1));
    for (int mode = 0; mode < 5; mode++) {
      int chosen = mode;
      add("norm mode " + mode, g -> g.op("norm", g.normal(3, 4)).targs(chosen).out());
      add("norm mode " + mode + " along", g -> g.op("norm", g.normal(2, 3, 4)).targs(chosen).iargs(0, 2).out());
    }
    add("norm to a matrix", g -> g.op("norm", g.normal(2, 3, 4)).targs(3).iargs(1).out());
    add("norm by input", g -> g.op("norm", g.normal(3, 4), g.ints(1)).targs(2).out());
    add("reduction shape [numpy]", g -> {
      SDVariable shape = g.integers(LONG, 2, 9, 3);
      return new SDVariable[] {
        g.op("evaluate_reduction_shape", shape, g.ints(0, -1)).out(LONG),
        g.op("evaluate_reduction_shape", shape, g.ints(1)).bargs(true).out(LONG),
        g.op("evaluate_reduction_shape", shape, g.ints(0, 1)).bargs(false, true).out(LONG),
        g.op("evaluate_reduction_shape", shape, g.ints(1, 2)).bargs(false, true).out(LONG),
        g.op("evaluate_reduction_shape", shape, g.ints(0, 1, 2)).bargs(false, true).out(LONG),
        g.op("evaluate_reduction_shape", shape, noAxes(g)).bargs(true).out(LONG)
      };
    });
  }

  private void positions() {
    Map<String, Reducer> all = new LinkedHashMap<>();
    all.put("argmax", (sd, x, keep, axes) -> sd.argmax(x, keep, axes));
    all.put("argmin", (sd, x, keep, axes) -> sd.argmin(x, keep, axes));
    all.put("argamax", (sd, x, keep, axes) -> new ArgAmax(sd, new SDVariable[] {x}, keep, axes).outputVariable());
    all.forEach((name, reducer) -> {
      add(name, g -> layouts(g, reducer, g.normal(2, 3, 4)));
      add(name + " ties", g -> reducer.of(g.sd, g.integers(INT, -1, 2, 5, 4), false, 1));
      add(name + " special", g -> reducer.of(g.sd, infinite(g), false, 1));
      add(name + " scalar", g -> reducer.of(g.sd, g.normal(), false));
      add(name + " kept whole", g -> reducer.of(g.sd, g.normal(3, 4), true, 0, 1));
      add(name + " by input", g -> g.op(name, g.normal(3, 4), g.ints(0)).dargs(INT).out(INT));
    });
    // ND4J forgets to take the magnitude of the element that it starts from.
    add("argamin", g -> {
      SDVariable x = g.fed(Nd4j.createFromArray(new float[][] {{3, -4, -1, 2}, {1, -2, -5, 1}, {4, -3, 2, -6}}));
      return new ArgAmin(g.sd, new SDVariable[] {x}, true, new int[] {1}).outputVariable();
    });
    add("iamax", g -> g.sd.math().iamax(g.normal(3, 4), 1));
    add("isMax", g -> g.sd.math().isMax(g.normal(3, 4)));
    add("ismax along", g -> g.op("ismax", g.normal(2, 3, 4)).iargs(1).out());
    add("ismax along two", g -> g.op("ismax", g.normal(2, 3, 4)).iargs(0, 2).out());
    add("ismax ties", g -> g.op("ismax", g.integers(FLOAT, 0, 2, 4, 4)).iargs(1).out());
    add("ismax vector", g -> g.op("ismax", g.normal(5)).iargs(0).out());
    add("ismax down a row", g -> g.op("ismax", g.normal(1, 5)).iargs(0).out());
  }
}
