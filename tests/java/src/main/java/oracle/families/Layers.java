package oracle.families;

import oracle.Family;
import oracle.Sample;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.custom.FusedBatchNorm;
import org.nd4j.linalg.api.ops.impl.layers.convolution.config.LocalResponseNormalizationConfig;
import org.nd4j.linalg.api.ops.impl.reduce.TensorMmul;
import org.nd4j.linalg.api.ops.impl.transforms.custom.DotProductAttention;
import org.nd4j.linalg.api.ops.impl.transforms.custom.MultiHeadDotProductAttention;
import org.nd4j.linalg.factory.Nd4j;

/** Dense layers, normalisation and attention. */
public final class Layers extends Family {
  public Layers() {
    products();
    dense();
    normalization();
    attention();
  }

  private void products() {
    for (int swaps = 0; swaps < 8; swaps++) {
      boolean x = (swaps & 1) > 0, y = (swaps & 2) > 0, z = (swaps & 4) > 0;
      add("matmul transposes " + swaps,
          g -> g.sd.mmul(x ? g.normal(3, 2) : g.normal(2, 3), y ? g.weight(4, 3) : g.weight(3, 4), x, y, z));
      add("matmul batched transposes " + swaps, g -> g.sd.mmul(
          x ? g.normal(5, 3, 2) : g.normal(5, 2, 3), y ? g.normal(5, 4, 3) : g.normal(5, 3, 4), x, y, z));
    }
    add("matmul alpha and beta", g -> g.op("matmul", g.normal(2, 3), g.normal(3, 4)).targs(1.5, 2).out());
    add("matmul of vectors", g -> g.sd.mmul(g.normal(3), g.normal(3)));
    add("matmul vector by matrix", g -> g.sd.mmul(g.normal(3), g.normal(3, 4)));
    add("matmul matrix by vector", g -> g.sd.mmul(g.normal(4, 3), g.normal(3)));
    add("matmul vector by transpose", g -> g.sd.mmul(g.normal(3), g.normal(4, 3), false, true, false));
    add("matmul transpose by vector", g -> g.sd.mmul(g.normal(3, 4), g.normal(3), true, false, false));
    add("matmul row by column", g -> g.sd.mmul(g.normal(1, 3), g.normal(3, 1)));
    add("matmul row by vector", g -> g.sd.mmul(g.normal(1, 3), g.normal(3)));
    add("matmul of rank 4", g -> g.sd.mmul(g.normal(2, 2, 3, 4), g.normal(2, 2, 4, 5)));
    add("matmul of no rows", g -> g.sd.mmul(g.normal(0, 3), g.weight(3, 4)));
    add("matmul of doubles", g -> g.sd.mmul(g.normal(DataType.DOUBLE, 2, 3), g.normal(DataType.DOUBLE, 3, 4)));
    add("matmul of halves", g -> g.sd.mmul(g.normal(DataType.HALF, 2, 3), g.normal(DataType.HALF, 3, 4)));

    add("tensormmul", g -> g.sd.tensorMmul(g.normal(2, 3, 4), g.normal(5, 3), new int[] {1}, 1));
    add("tensormmul with transposition flags",
        g -> g.sd.tensorMmul(g.normal(3, 3), g.normal(3, 3), new int[] {1}, new int[] {0}, true, false, true));
    add("tensormmul over two axes", g -> new TensorMmul(g.sd, g.normal(2, 3, 4), g.normal(4, 5, 2),
        new int[][] {{2, 0}, {0, 2}}).outputVariable());
    add("tensormmul over every axis", g -> g.op("tensormmul", g.normal(2, 3), g.normal(3, 2)).iargs(2, 0, 1, 2, 1, 0).out());
    add("tensormmul over no axis", g -> g.op("tensormmul", g.normal(2, 3), g.normal(4)).iargs(0, 0).out());
    add("tensormmul to a vector", g -> g.op("tensormmul", g.normal(2, 3), g.normal(3)).iargs(1, 1, 1, 0).out());

    // ND4J takes every buffer to be in Fortran order. Squaring a matrix comes out right anyway.
    add("batched_gemm", g -> {
      SDVariable[] matrices = {g.normal(3, 3), g.normal(3, 3)};
      return g.sd.batchMmul(matrices, matrices);
    });
    add("batched_gemm scaled and transposed", g -> {
      SDVariable x = g.normal(3, 3), y = g.normal(3, 3);
      return g.op("batched_gemm", g.normal(2), g.normal(2), x, y, x, y).iargs(112, 1, 3, 3, 3, 3, 3, 3, 2).outs(2);
    });
  }

  private void dense() {
    add("xw_plus_b", g -> g.sd.nn().linear(g.batch(2, 3), g.weight(3, 4), g.weight(4)));
    add("xw_plus_b transposed", g -> g.op("xw_plus_b", g.normal(2, 3), g.weight(4, 3), g.weight(4)).iargs(1).out());
    add("relu_layer", g -> g.sd.nn().reluLayer(g.batch(2, 3), g.weight(3, 4), g.weight(4)));
    add("relu_layer with a cutoff", g -> g.op("relu_layer", g.normal(4, 3), g.weight(3, 4), g.weight(4)).targs(0.4).out());
    for (boolean first : new boolean[] {false, true}) {
      add("biasadd channels first " + first, g -> g.sd.nn().biasAdd(g.normal(2, 3, 2, 3), g.weight(3), first));
      add("biasadd of rank 3, channels first " + first, g -> g.sd.nn().biasAdd(g.normal(2, 3, 3), g.weight(3), first));
      add("biasadd of a matrix, channels first " + first, g -> g.sd.nn().biasAdd(g.normal(2, 3), g.weight(3), first));
    }
    for (int axis = -1; axis < 3; axis++) {
      int along = axis;
      add("softmax axis " + axis, g -> g.sd.nn().softmax(g.normal(2, 3, 4), along));
      add("log_softmax axis " + axis, g -> g.sd.nn().logSoftmax(g.normal(2, 3, 4), along));
    }
    add("softmax of a vector", g -> g.sd.nn().softmax(g.normal(DataType.DOUBLE, 5)));
    add("softmax across a row", g -> g.sd.nn().softmax(g.normal(1, 5), 0));
    add("softmax of large numbers", g -> g.sd.nn().softmax(g.uniform(-500, 500, 3, 4)));
    add("softmax of halves", g -> g.sd.nn().softmax(g.normal(DataType.HALF, 2, 5)));
    add("softmax of no rows", g -> g.sd.nn().softmax(g.normal(0, 5)));
    add("log_softmax of a matrix", g -> g.sd.nn().logSoftmax(g.normal(DataType.DOUBLE, 3, 5)));
    add("log_softmax of a vector", g -> g.sd.nn().logSoftmax(g.normal(5)));
    add("log_softmax of a row", g -> g.sd.nn().logSoftmax(g.normal(1, 5)));
    add("log_softmax across a row", g -> g.sd.nn().logSoftmax(g.normal(1, 5), 0));
  }

  private void normalization() {
    add("standardize", g -> g.sd.math().standardize(g.normal(2, 3, 4), 0, 2));
    add("standardize the last axis", g -> g.sd.math().standardize(g.normal(DataType.DOUBLE, 3, 4), -1));
    add("standardize by an axes input", g -> g.op("standardize", g.normal(2, 5, 4), g.ints(1)).out());
    add("standardize equal numbers", g -> g.sd.math().standardize(g.fed(Nd4j.ones(2, 4)), 1));
    add("layer_norm", g -> g.sd.nn().layerNorm(g.batch(3, 5), g.weight(5), g.weight(5), true, 1));
    add("layer_norm without bias", g -> g.sd.nn().layerNorm(g.normal(2, 3, 5), g.weight(5), false, 2));
    for (boolean first : new boolean[] {false, true}) {
      add("layer_norm of an image, channels first " + first,
          g -> g.sd.nn().layerNorm(g.normal(2, 3, 2, 3), g.weight(3), g.weight(3), first, 1, 2, 3));
    }
    for (int axis : new int[] {1, 3}) {
      add("batchnorm axis " + axis, g -> g.sd.nn().batchNorm(g.normal(2, 3, 2, 3), g.weight(3),
          g.uniform(0.1, 2, 3), g.weight(3), g.weight(3), 0.01, axis));
    }
    add("batchnorm bare", g -> g.op("batchnorm", g.normal(2, 3), g.weight(3), g.uniform(0.1, 2, 3))
        .iargs(0, 0).targs(0.1).out());
    for (int gamma = 0; gamma < 2; gamma++) {
      int hasGamma = gamma;
      add("batchnorm with only " + (gamma > 0 ? "gamma" : "beta"), g -> g
          .op("batchnorm", g.normal(2, 3), g.weight(3), g.uniform(0.1, 2, 3), g.weight(3))
          .iargs(hasGamma, 1 - hasGamma, 1).targs(0.1).out());
    }
    add("batchnorm over two axes", g -> g.sd.nn().batchNorm(g.normal(2, 3, 4), g.weight(2, 1, 4),
        g.uniform(0.1, 2, 2, 1, 4), g.weight(2, 1, 4), g.weight(2, 1, 4), 0.01, 0, 2));
    for (int layout = 0; layout < 2; layout++) {
      int first = layout;
      int channels = first > 0 ? 3 : 4;
      add("fused_batch_norm training, layout " + layout, g -> new FusedBatchNorm(g.sd, g.normal(2, 3, 2, 4),
          g.weight(channels), g.weight(channels), first, 1).outputVariables());
      add("fused_batch_norm, layout " + layout, g -> g.op("fused_batch_norm", g.normal(2, 3, 2, 4), g.weight(channels),
          g.weight(channels), g.weight(channels), g.uniform(0.001, 0.01, channels)).iargs(first, 0).targs(0.1 * first).outs(3));
    }
    add("lrn of doubles", g -> g.op("lrn", g.normal(DataType.DOUBLE, 1, 2, 2, 5)).iargs(1).targs(2, 0.5, 0.5).out());
    for (int depth : new int[] {1, 2, 9}) {
      add("lrn depth " + depth, g -> g.sd.cnn().localResponseNormalization(g.normal(2, 3, 2, 6),
          LocalResponseNormalizationConfig.builder().depth(depth).bias(1.5).alpha(0.3).beta(0.75).build()));
    }
  }

  private static SDVariable mask(Sample g) {
    return g.fed(Nd4j.createFromArray(new float[][] {{1, 0, 1, 1, 0}, {0, 1, 1, 1, 1}}));
  }

  private void attention() {
    for (boolean on : new boolean[] {false, true}) {
      String options = on ? " masked and scaled" : "";
      add("dot_product_attention" + options, g -> g.sd.nn().dotProductAttention(
          g.normal(2, 4, 3), g.normal(2, 4, 5), g.normal(2, 6, 5), on ? mask(g) : null, on));
      add("dot_product_attention with heads and weights" + options, g -> new DotProductAttention(g.sd,
          g.normal(2, 2, 4, 3), g.normal(2, 2, 4, 5), g.normal(2, 2, 6, 5), on ? mask(g) : null, on, true).outputVariables());
      add("multi_head_dot_product_attention" + options, g -> g.sd.nn().multiHeadDotProductAttention(
          g.normal(2, 4, 3), g.normal(2, 4, 5), g.normal(2, 6, 5), g.weight(2, 3, 4), g.weight(2, 3, 4),
          g.weight(2, 3, 6), g.weight(6, 7), on ? mask(g) : null, on));
      add("multi_head_dot_product_attention with weights" + options, g -> new MultiHeadDotProductAttention(g.sd,
          g.normal(2, 4, 3), g.normal(2, 4, 5), g.normal(2, 4, 5), g.weight(3, 2, 4), g.weight(3, 2, 4),
          g.weight(3, 2, 4), g.weight(6, 4), on ? mask(g) : null, on, true).outputVariables());
    }
    add("dot_product_attention with every key hidden", g -> g.sd.nn().dotProductAttention(
        g.normal(1, 4, 3), g.normal(1, 4, 5), g.normal(1, 2, 5), g.fed(Nd4j.zeros(1, 5)), true));
  }
}
