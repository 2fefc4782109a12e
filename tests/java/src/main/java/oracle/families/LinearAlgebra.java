package oracle.families;

import java.util.Arrays;
import java.util.Random;
import oracle.Family;
import oracle.Sample;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.custom.Lu;
import org.nd4j.linalg.api.ops.impl.transforms.custom.LogMatrixDeterminant;
import org.nd4j.linalg.api.ops.impl.transforms.custom.Svd;
import org.nd4j.linalg.factory.Nd4j;

public final class LinearAlgebra extends Family {
  private static final boolean[] BOTH = {false, true};

  public LinearAlgebra() {
    for (DataType type : new DataType[] {DataType.FLOAT, DataType.DOUBLE}) {
      for (long[] shape : new long[][] {{4, 4}, {2, 2, 3, 3}, {1, 1}}) {
        square(" " + type + Arrays.toString(shape), type, shape);
      }
      for (long[] shape : new long[][] {{4, 4}, {5, 3}, {3, 5}, {2, 5, 3}, {2, 2}, {3, 1}, {9, 9}}) {
        factors(" " + type + Arrays.toString(shape), type, shape);
      }
      add("eig symmetric " + type, g -> eig(g, definite(g, type, 4, 4)));
      add("eig with signs " + type, g -> g.op("eig", g.normal(type, 2, 2)).outs(2));
      add("eig of a rotation " + type, g -> g.op("eig", g.fed(Nd4j.createFromArray(new double[][] {{1, -2}, {3, 2}}).castTo(type))).outs(2));
      add("sqrtm of a batch " + type, g -> g.op("sqrtm", dominant(g, type, 2, 3, 3)).out());
      for (int size : new int[] {1, 2, 3, 4, 5, 8}) {
        add("sqrtm " + type + size, g -> g.op("sqrtm", dominant(g, type, size, size)).out());
        add("eig " + type + size, g -> eig(g, g.normal(type, size, size)));
      }
      for (boolean fast : BOTH) {
        String how = " " + type + (fast ? " fast" : "");
        int rows = fast ? 7 : 3; // ND4J's slow method throws on a tall matrix
        add("lstsq" + how, g -> g.sd.linalg().lstsq(g.normal(type, rows, 3), g.normal(type, rows, 2), 0, fast));
        add("lstsq regularised" + how, g -> g.sd.linalg().lstsq(g.normal(type, 2, rows, 3), g.normal(type, 2, rows, 2), 0.5, fast));
        add("lstsq wide" + how, g -> g.sd.linalg().lstsq(g.normal(type, 2, 4), g.normal(type, 2, 2), 0.5, fast));
      }
    }
    add("solve_ls", g -> g.op("solve_ls", g.normal(7, 3), g.normal(7, 2)).out());
    add("lstsq of nothing", g -> g.sd.linalg().lstsq(g.normal(0, 3), g.normal(0, 2), 0, true));
    add("lu to int64", g -> g.op("lu", g.normal(4, 4)).iargs(10).outs(DataType.FLOAT, DataType.INT64));
    add("svd just under the switch size", g -> new Svd(g.sd, g.normal(DataType.DOUBLE, 18, 15), false, true).outputVariables());
    add("svd with a raised switch size", g -> new Svd(g.sd, g.normal(DataType.DOUBLE, 17, 20), false, true, 32).outputVariables());
    add("determinant of a singular matrix", g -> g.sd.linalg().matrixDeterminant(g.fed(Nd4j.createFromArray(new float[][] {{1, 2}, {2, 4}}))));
    add("matrixInverse of halves", g -> g.sd.linalg().matrixInverse(dominant(g, DataType.HALF, 2, 2)));
    for (String op : "cholesky matrix_inverse matrix_determinant log_matrix_determinant trace".split(" ")) {
      add(op + " of no matrices", g -> g.op(op, g.normal(0, 2, 2)).out());
    }
    add("solve of no matrices", g -> g.sd.linalg().solve(g.normal(0, 2, 2), g.normal(0, 2, 1)));

    add("trace", g -> g.sd.math().trace(g.normal(4, 4)));
    add("trace of tall matrices", g -> g.sd.math().trace(g.normal(2, 3, 5, 2)));
    add("trace of wide matrices", g -> g.sd.math().trace(g.normal(DataType.DOUBLE, 2, 3, 5)));
    add("cross", g -> g.sd.linalg().cross(g.normal(3), g.normal(3)));
    add("cross of a batch", g -> g.sd.math().cross(g.normal(DataType.DOUBLE, 2, 4, 3), g.normal(DataType.DOUBLE, 2, 4, 3)));
    add("cross of integers", g -> g.sd.math().cross(g.integers(DataType.INT32, -9, 9, 4, 3), g.integers(DataType.INT32, -9, 9, 4, 3)));
  }

  private void square(String what, DataType type, long[] shape) {
    long[] right = shape.clone();
    right[right.length - 1] = 2;
    add("cholesky" + what, g -> g.sd.linalg().cholesky(definite(g, type, shape)));
    add("logdet" + what, g -> g.sd.linalg().logdet(definite(g, type, shape)));
    add("lu" + what, g -> new Lu(g.sd, g.normal(type, shape)).outputVariables());
    add("matrixInverse" + what, g -> g.sd.linalg().matrixInverse(dominant(g, type, shape)));
    add("matrixInverse with pivoting" + what, g -> g.sd.linalg().matrixInverse(g.normal(type, shape)));
    add("matrixDeterminant" + what, g -> g.sd.linalg().matrixDeterminant(g.normal(type, shape)));
    add("log determinant" + what, g -> new LogMatrixDeterminant(g.sd, g.normal(type, shape), false).outputVariable());
    for (boolean adjoint : BOTH) {
      String how = what + (adjoint ? " adjoint" : "");
      add("solve" + how, g -> g.sd.linalg().solve(dominant(g, type, shape), g.normal(type, right), adjoint));
      for (boolean lower : BOTH) {
        add("triangularSolve" + how + (lower ? " lower" : ""), g -> g.sd.linalg().triangularSolve(dominant(g, type, shape), g.normal(type, right), lower, adjoint));
      }
    }
    add("solve with pivoting" + what, g -> g.sd.linalg().solve(g.normal(type, shape), g.normal(type, right)));
    add("triangular_solve with defaults" + what, g -> g.op("triangular_solve", dominant(g, type, shape), g.normal(type, right)).out());
  }

  private void factors(String what, DataType type, long[] shape) {
    add("singular values" + what, g -> g.sd.linalg().svd(g.normal(type, shape), false, false));
    for (boolean full : BOTH) {
      String how = what + (full ? " full" : "");
      if (full || shape[shape.length - 2] >= shape[shape.length - 1]) {
        add("qr" + how, g -> g.sd.linalg().qr(g.normal(type, shape), full));
      }
      add("svd" + how, g -> new Svd(g.sd, g.normal(type, shape), full, true).outputVariables());
    }
  }

  /** The values, and the squared magnitudes of the vectors' elements: rounding decides their phases. */
  private static SDVariable[] eig(Sample g, SDVariable matrix) {
    SDVariable[] parts = g.op("eig", matrix).outs(2);
    return new SDVariable[] {parts[0], parts[1].mul(parts[1]).sum(2)};
  }

  /** Far from singular, so that rounding does not decide the answer. */
  private static SDVariable dominant(Sample g, DataType type, long... shape) {
    return g.fed(dominant(shape).castTo(type));
  }

  private static SDVariable definite(Sample g, DataType type, long... shape) {
    INDArray matrices = dominant(shape);
    return g.fed(matrices.add(matrices.swapAxes(shape.length - 2, shape.length - 1)).castTo(type));
  }

  private static INDArray dominant(long... shape) {
    Random random = new Random(Arrays.hashCode(shape));
    long size = shape[shape.length - 1];
    double[] data = new double[(int) Arrays.stream(shape).reduce(1, (a, b) -> a * b)];
    Arrays.setAll(data, n -> 2 * random.nextDouble() - 1 + (n / size % size == n % size ? size + 1 : 0));
    return Nd4j.createFromArray(data).reshape(shape);
  }
}
