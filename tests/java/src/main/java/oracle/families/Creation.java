package oracle.families;

import static org.nd4j.linalg.api.buffer.DataType.*;

import java.util.Arrays;
import java.util.List;
import oracle.Family;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.custom.MatrixBandPart;
import org.nd4j.linalg.factory.Nd4j;

public final class Creation extends Family {
  public Creation() {
    filling();
    counting();
    diagonals();
  }

  private void filling() {
    for (DataType type : List.of(FLOAT, DOUBLE, HALF, INT64, BOOL)) {
      add("ones_as " + type, g -> g.sd.onesLike(g.normal(2, 3), type));
      add("zeros_as " + type, g -> g.sd.zerosLike(g.integers(type, 0, 2, 2, 3)));
    }
    for (DataType type : List.of(FLOAT, DOUBLE, HALF, INT64)) {
      add("fill " + type, g -> g.sd.fill(g.sd.shape(g.batch(2, 3)), type, 2.7));
    }
    add("fill fed shape [numpy]", g -> g.sd.fill(g.integers(INT32, 1, 4, 2), FLOAT, -1));
    add("fill value input", g -> g.op("fill", g.ints(2, 2), g.normal()).targs(3).out(FLOAT));
    add("fill integer", g -> g.op("fill", g.ints(3)).iargs(7).out(INT32));
    add("fill empty", g -> g.sd.fill(g.ints(0, 2), FLOAT, 1));
    add("fill scalar", g -> g.sd.fill(g.sd.shape(g.normal()), FLOAT, 1));
    add("fill_as", g -> g.op("fill_as", g.normal(2, 3)).targs(0.1).out());
    add("fill_as integer", g -> g.op("fill_as", g.integers(INT32, 0, 9, 2)).iargs(4).out());
    add("ones_as scalar", g -> g.sd.onesLike(g.normal()));
    add("zeros_as empty", g -> g.sd.zerosLike(g.normal(0, 2)));
    add("create", g -> g.op("create", g.ints(2, 3)).iargs('f', 6).bargs(true).out(DOUBLE));
  }

  private void counting() {
    double[][] ranges = {{0, 5, 1}, {1, 8, 3}, {-1, -8, -2}, {5, 0, -2}, {-5, 0, 2}, {-4, 3, 2},
        {0, 2, 5}, {2, 2, 1}, {0.5, 5, 1.5}};
    for (double[] r : ranges) {
      for (DataType type : List.of(FLOAT, INT32)) {
        add("range " + type + Arrays.toString(r), g -> g.sd.range(r[0], r[1], r[2], type));
      }
    }
    add("range tenths", g -> g.sd.range(0, 1, 0.1, FLOAT));
    add("range double tenths", g -> g.sd.range(0.1, 1, 0.1, DOUBLE));
    add("range by double inputs", g ->
        g.sd.range(g.sd.constant(0.1), g.sd.constant(1.0), g.sd.constant(0.2), DOUBLE));
    add("range by float inputs", g ->
        g.sd.range(g.sd.constant(0f), g.sd.constant(0.9f), g.sd.constant(0.3f), FLOAT));
    add("range to a size", g ->
        g.sd.range(g.sd.constant(0L), g.sd.sizeAt(g.batch(4, 2), 0), g.sd.constant(1L), INT64));
    add("range down by inputs", g ->
        g.sd.range(g.sd.constant(5), g.sd.constant(0), g.sd.constant(-2), INT32));
    add("range fed [numpy]", g -> g.op("range", g.integers(INT32, 3, 6)).out());
    add("range two inputs", g -> g.op("range", g.sd.constant(2), g.sd.constant(6)).out());
    add("range integer arguments", g -> g.op("range").iargs(2, 9, 3).out(INT32));
    add("range one argument", g -> g.op("range").targs(3.5).out(FLOAT));
    for (DataType type : List.of(FLOAT, DOUBLE, INT32)) {
      add("lin_space " + type, g -> g.sd.linspace(type, -1, 6.3, 5));
    }
    add("lin_space one", g -> g.sd.linspace(FLOAT, 2, 3, 1));
    add("lin_space fed", g -> g.sd.linspace(g.normal(), g.normal(), g.sd.constant(4), FLOAT));
    add("lin_space arguments", g -> g.op("lin_space").targs(1, 4).iargs(5).out(FLOAT));
  }

  private void diagonals() {
    add("eye", g -> g.sd.math().eye(3));
    add("eye wide", g -> g.sd.math().eye(2, 4));
    add("eye batch", g -> g.sd.math().eye(3, 2, DOUBLE, 2, 1));
    add("eye by input", g -> g.sd.math().eye(g.ints(3)));
    add("eye by inputs", g -> g.sd.math().eye(g.ints(3), g.ints(2)));
    add("eye F", g -> g.op("eye").iargs(-102, 2, 3).out(FLOAT));
    add("tri", g -> g.sd.linalg().tri(3, 4));
    add("tri square", g -> g.op("tri").iargs(3).out(FLOAT));
    for (int diagonal : new int[] {-9, -1, 0, 2, 9}) {
      add("tri " + diagonal, g -> g.sd.linalg().tri(INT32, 4, 3, diagonal));
      add("triu " + diagonal, g -> g.sd.linalg().triu(g.normal(2, 3, 4), diagonal));
    }
    add("triu default", g -> g.sd.linalg().triu(g.normal(DOUBLE, 3, 3)));
    add("triu vector", g -> g.sd.linalg().triu(g.normal(3)));
    for (int[] band : new int[][] {{0, 0}, {1, 2}, {-1, 0}, {0, -1}, {-1, -1}, {2, 1}}) {
      add("matrix_band_part " + Arrays.toString(band), g ->
          g.sd.linalg().matrixBandPart(g.normal(2, 4, 5), band[0], band[1]));
    }
    add("matrix_band_part tall", g -> g.op("matrix_band_part", g.normal(5, 3)).iargs(1, 0).out());
    add("matrix_band_part by inputs", g ->
        new MatrixBandPart(g.sd, g.normal(4, 4), g.sd.constant(1), g.sd.constant(0))
            .outputVariable());
    add("diag", g -> g.sd.math().diag(g.normal(3)));
    add("diag of matrix", g -> g.sd.linalg().diag(g.integers(INT32, 1, 9, 2, 3)));
    add("diag of scalar", g -> g.sd.math().diag(g.normal()));
    add("diag of infinity", g ->
        g.sd.math().diag(g.fed(Nd4j.createFromArray(1f, Float.POSITIVE_INFINITY))));
    add("diag_part", g -> g.sd.math().diagPart(g.normal(3, 3)));
    add("diag_part rank 4", g -> g.sd.linalg().diag_part(g.normal(2, 2, 2, 2)));
    add("matrix_diag", g -> g.op("matrix_diag", g.normal(2, 3)).out());
    add("matrix_diag_part wide", g -> g.op("matrix_diag_part", g.normal(2, 3, 4)).out());
    add("matrix_diag_part tall", g -> g.op("matrix_diag_part", g.normal(5, 2)).out());
    add("matrix_set_diag wide", g -> g.sd.math().setDiag(g.normal(2, 3, 4), g.normal(2, 3)));
    add("matrix_set_diag tall", g -> g.sd.math().setDiag(g.normal(4, 2), g.normal(2)));
  }
}
