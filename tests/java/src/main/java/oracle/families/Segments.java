package oracle.families;

import static org.nd4j.linalg.api.buffer.DataType.*;

import java.util.LinkedHashMap;
import java.util.Map;
import oracle.Family;
import oracle.Sample;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.factory.Nd4j;

public final class Segments extends Family {
  private interface Sorted {
    SDVariable of(SameDiff sd, SDVariable x, SDVariable ids);
  }

  private interface Unsorted {
    SDVariable of(SameDiff sd, SDVariable x, SDVariable ids, int count);
  }

  public Segments() {
    Map<String, Sorted> sorted = new LinkedHashMap<>();
    sorted.put("max", SameDiff::segmentMax);
    sorted.put("min", SameDiff::segmentMin);
    sorted.put("sum", SameDiff::segmentSum);
    sorted.put("prod", SameDiff::segmentProd);
    sorted.put("mean", SameDiff::segmentMean);
    sorted.forEach((name, op) -> {
      add(name, g -> op.of(g.sd, g.normal(6), ids(g, 0, 0, 0, 1, 2, 2)));
      add(name + " rows", g -> op.of(g.sd, g.normal(DOUBLE, 5, 2, 2), ids(g, 0, 0, 1, 1, 1)));
      add(name + " gaps", g -> op.of(g.sd, g.normal(4), ids(g, 1, 1, 3, 3)));
      add(name + " rows with gaps", g -> op.of(g.sd, g.normal(4, 2), ids(g, 1, 1, 3, 3)));
      if (!name.equals("mean")) {
        add(name + " int", g -> op.of(g.sd, g.integers(INT, -9, 9, 5), ids(g, 0, 0, 0, 2, 2)));
      }
    });
    Map<String, Unsorted> unsorted = new LinkedHashMap<>();
    unsorted.put("max", SameDiff::unsortedSegmentMax);
    unsorted.put("min", SameDiff::unsortedSegmentMin);
    unsorted.put("sum", SameDiff::unsortedSegmentSum);
    unsorted.put("prod", SameDiff::unsortedSegmentProd);
    unsorted.put("mean", SameDiff::unsortedSegmentMean);
    unsorted.put("sqrt_n", SameDiff::unsortedSegmentSqrtN);
    unsorted.forEach((kind, op) -> {
      String name = "unsorted_segment_" + kind;
      add(name, g -> op.of(g.sd, g.normal(6), ids(g, 2, 0, 1, 0, 2, 0), 3));
      add(name + " rows", g -> op.of(g.sd, g.normal(DOUBLE, 5, 2, 2), ids(g, 1, 0, 1, 0, 1), 2));
      add(name + " gaps", g -> op.of(g.sd, g.normal(4), ids(g, 2, 0, 2, 0), 4));
      add(name + " rows with gaps", g -> op.of(g.sd, g.normal(4, 2), ids(g, 2, 0, 2, 0), 4));
      if (!kind.equals("mean") && !kind.equals("sqrt_n")) {
        add(name + " int", g -> op.of(g.sd, g.integers(INT, -9, 9, 5), ids(g, 2, 0, 2, 0, 0), 3));
      }
      add(name + " half gaps", g -> op.of(g.sd, g.normal(HALF, 4), ids(g, 2, 0, 2, 0), 4));
      add(name + " by input", g -> g.op(name, g.normal(4, 2), ids(g, 1, 0, 1, 1), g.sd.constant(2)).iargs(3).out());
    });
  }

  private static SDVariable ids(Sample g, int... values) {
    return g.fed(Nd4j.createFromArray(values));
  }
}
