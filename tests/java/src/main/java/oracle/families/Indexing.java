package oracle.families;

import static org.nd4j.linalg.api.buffer.DataType.*;

import java.util.List;
import oracle.Family;
import oracle.Sample;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.enums.PartitionMode;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.impl.scatter.ScatterNdAdd;
import org.nd4j.linalg.api.ops.impl.scatter.ScatterNdSub;
import org.nd4j.linalg.api.ops.impl.scatter.ScatterNdUpdate;
import org.nd4j.linalg.factory.Nd4j;

public final class Indexing extends Family {
  public Indexing() {
    gathering();
    scattering();
    encoding();
  }

  private void gathering() {
    for (int axis : new int[] {0, 1, -1}) {
      add("gather " + axis, g ->
          g.sd.gather(g.normal(3, 4, 3), g.integers(INT32, 0, 3, 2, 2), axis));
      add("gather listed " + axis, g -> g.sd.gather(g.normal(3, 4, 3), new int[] {2, 0}, axis));
    }
    add("gather one listed", g -> g.sd.gather(g.normal(3, 4), new int[] {2}, 1));
    add("gather scalar", g -> g.sd.gather(g.normal(3, 4), g.integers(INT64, 0, 3), 0));
    add("gather scalar of vector", g ->
        g.sd.gather(g.integers(INT64, 0, 99, 4), g.integers(INT64, 0, 3), 0));
    add("gather one of vector", g -> g.sd.gather(g.normal(4), g.integers(INT64, 0, 3, 1), 0));
    add("gather by floats", g -> g.op("gather", g.normal(5, 3), g.uniform(0, 5, 4)).iargs(0).out());
    add("gather nothing", g -> g.sd.gather(g.normal(3, 4), g.integers(INT32, 0, 3, 0), 0));
    add("gather axis input", g ->
        g.op("gather", g.normal(3, 4), g.ints(3, 1), g.sd.constant(1)).iargs(0).out());
    add("gather arguments only", g -> g.op("gather", g.normal(3, 4)).iargs(1, 3, 0).out());
    add("gather one argument", g -> g.op("gather", g.normal(3, 4)).iargs(1, 3).out());
    for (int rank = 1; rank <= 3; rank++) {
      int coordinates = rank;
      add("gather_nd " + rank, g ->
          g.sd.gatherNd(g.normal(3, 4, 5), g.integers(INT32, 0, 3, 2, 3, coordinates)));
      add("gather_nd once " + rank, g ->
          g.sd.gatherNd(g.normal(3, 4, 5), g.integers(INT64, 0, 3, coordinates)));
    }
    for (PartitionMode mode : PartitionMode.values()) {
      add("embedding_lookup " + mode, g ->
          g.sd.math().embeddingLookup(g.weight(5, 3), g.integers(INT32, 0, 5, 4), mode));
    }
    add("embedding_lookup tables", g ->
        g.op("embedding_lookup", g.normal(2, 2), g.normal(2, 2), g.normal(2, 2),
            g.integers(INT32, 0, 3, 3)).iargs(0).out());
    add("dynamic_partition", g ->
        g.sd.dynamicPartition(g.normal(5, 2), indices(g, 1, 0, 2, 1, 0), 3));
    add("dynamic_partition of elements", g ->
        g.sd.dynamicPartition(g.normal(2, 4), g.integers(INT32, 0, 2, 2, 4), 2));
    add("dynamic_partition with an empty part", g ->
        g.sd.dynamicPartition(g.normal(3), indices(g, 2, 0, 2), 3));
    add("dynamic_partition dropping rows", g ->
        g.sd.dynamicPartition(g.normal(4), indices(g, 1, 5, 0, -1), 2));
    add("dynamic_stitch", g ->
        g.sd.dynamicStitch(new SDVariable[] {indices(g, 3, 0), indices(g, 1, 2, 0)},
            g.normal(2, 2), g.normal(3, 2)));
    add("dynamic_stitch of elements", g ->
        g.sd.dynamicStitch(new SDVariable[] {coordinates(g, 2, 3, 0, 4, 1), indices(g, 2)},
            g.normal(2, 2), g.normal(1)));
    add("invert_permutation", g -> g.sd.invertPermutation(indices(g, 3, 0, 4, 2, 1)));
  }

  private void scattering() {
    add("scatter_add", g -> g.sd.scatterAdd(g.normal(4, 2), indices(g, 3, 0, 3), g.normal(3, 2)));
    add("scatter_sub", g -> g.sd.scatterSub(g.normal(4, 2), indices(g, 3, 0, 3), g.normal(3, 2)));
    add("scatter_mul", g -> g.sd.scatterMul(g.normal(4, 2), indices(g, 3, 0, 3), g.normal(3, 2)));
    add("scatter_div", g -> g.sd.scatterDiv(g.normal(4, 2), indices(g, 3, 0, 3), g.normal(3, 2)));
    add("scatter_max", g -> g.sd.scatterMax(g.normal(4, 2), indices(g, 3, 0, 3), g.normal(3, 2)));
    add("scatter_min", g -> g.sd.scatterMin(g.normal(4, 2), indices(g, 3, 0, 3), g.normal(3, 2)));
    for (String name : List.of("add", "sub", "mul", "div", "max", "min", "upd")) {
      add("scatter integers " + name, g ->
          g.op("scatter_" + name, g.integers(INT32, -99, 99, 4), indices(g, 1, 2, 1, 1),
              g.integers(INT32, 1, 4, 4)).bargs(true, true).out());
    }
    for (DataType type : List.of(HALF, BFLOAT16, DOUBLE)) {
      add("scatter_add " + type, g ->
          g.sd.scatterAdd(g.normal(type, 3), indices(g, 2, 2), g.normal(type, 2)));
    }
    add("scatter matrix of indices", g ->
        g.sd.scatterAdd(g.normal(4, 2), g.integers(INT64, 0, 4, 2, 3), g.normal(2, 3, 2)));
    add("scatter scalar index", g ->
        g.sd.scatterMul(g.normal(4, 2), g.integers(INT32, 0, 4), g.normal(2)));
    add("scatter column of indices", g ->
        g.sd.scatterAdd(g.normal(4, 2), g.integers(INT32, 0, 4, 3, 1), g.normal(3, 2)));
    add("scatter nothing", g ->
        g.sd.scatterAdd(g.normal(4, 2), g.integers(INT32, 0, 4, 0), g.normal(0, 2)));
    add("scatter_nd", g ->
        g.op("scatter_nd", coordinates(g, 2, 0, 1, 2, 0, 0, 1), g.normal(3, 2), g.ints(3, 2, 2))
            .out(FLOAT));
    add("scatter_nd vector", g ->
        g.op("scatter_nd", coordinates(g, 1, 4, 1), g.normal(2), g.ints(6)).out(FLOAT));
    add("scatter_nd_add", g ->
        new ScatterNdAdd(g.sd, g.normal(3, 2), coordinates(g, 2, 0, 1, 2, 0, 0, 1), g.normal(3))
            .outputVariable());
    add("scatter_nd_sub", g ->
        new ScatterNdSub(g.sd, g.normal(3, 2), coordinates(g, 1, 2, 0, 2), g.normal(3, 2))
            .outputVariable());
    add("scatter_nd_update", g ->
        new ScatterNdUpdate(g.sd, g.normal(3, 2), coordinates(g, 1, 2, 0, 2), g.normal(3, 2))
            .outputVariable());
  }

  private void encoding() {
    add("onehot", g -> g.sd.oneHot(g.integers(INT32, 0, 4, 5), 4));
    for (int axis : new int[] {0, 1, -1, -2}) {
      add("onehot axis " + axis, g ->
          g.sd.oneHot(g.integers(INT64, -1, 5, 2, 3), 4, axis, 2.5, -1, DOUBLE));
    }
    add("onehot integers", g -> g.sd.oneHot(g.integers(INT32, 0, 3, 4), 3, -1, 5, 1, INT32));
    add("onehot scalar", g -> g.sd.oneHot(g.integers(INT32, 0, 3), 3));
    add("onehot of floats", g -> g.sd.oneHot(g.uniform(0, 3, 5), 3));
    add("onehot by inputs", g ->
        g.op("onehot", g.integers(INT32, 0, 3, 4), g.sd.constant(3), g.normal(), g.normal())
            .iargs(-1).out(FLOAT));
    add("onehot two depths", g ->
        g.op("onehot", g.integers(INT32, 0, 3, 4), g.sd.constant(3)).iargs(-1, 5).targs(2, 3)
            .out(FLOAT));
    add("sequence_mask", g -> g.sd.sequenceMask(indices(g, 1, 3, 0), BOOL));
    add("sequence_mask width", g -> g.sd.sequenceMask(g.integers(INT64, 0, 4, 2, 2), 5, FLOAT));
    add("sequence_mask narrow", g -> g.sd.sequenceMask(indices(g, 1, 4, 2), 2, INT32));
    add("sequence_mask width input", g ->
        g.sd.sequenceMask(indices(g, 1, 3, 2), g.sd.constant(5), FLOAT));
    add("sequence_mask scalar", g -> g.sd.sequenceMask(g.integers(INT32, 2, 3), 4, BOOL));
  }

  private static SDVariable indices(Sample g, int... values) {
    return g.fed(Nd4j.createFromArray(values));
  }

  private static SDVariable coordinates(Sample g, int width, int... values) {
    return g.fed(Nd4j.createFromArray(values).reshape(-1, width));
  }
}
