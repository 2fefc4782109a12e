package oracle.families;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.LongStream;
import oracle.Family;
import oracle.Sample;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.enums.WeightsFormat;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.impl.layers.convolution.config.*;
import org.nd4j.linalg.api.ops.impl.transforms.custom.Dilation2D;

/** Convolutions, pooling, and the ops that move patches. */
public final class Convolutions extends Family {
  /** Sizes, strides, pads and dilations, each for height and width, and then the padding mode. */
  private static final Map<String, long[]> WINDOWS = new LinkedHashMap<>();

  static {
    WINDOWS.put("plain", new long[] {2, 3, 1, 1, 0, 0, 1, 1, 0});
    WINDOWS.put("padded", new long[] {3, 2, 2, 1, 2, 1, 1, 2, 0});
    WINDOWS.put("same", new long[] {2, 3, 1, 2, 1, 1, 1, 1, 1});
    WINDOWS.put("same dilated", new long[] {2, 3, 2, 1, 0, 0, 3, 2, 1});
    WINDOWS.put("same with gaps", new long[] {1, 1, 5, 3, 0, 0, 1, 1, 1});
    WINDOWS.put("causal", new long[] {2, 3, 1, 2, 1, 0, 3, 1, 2});
  }

  public Convolutions() {
    for (boolean last : new boolean[] {false, true}) {
      String layout = last ? " channels last" : " channels first";
      WINDOWS.forEach((name, window) -> planar(" " + name + layout, window, last));
      for (PaddingMode mode : PaddingMode.values()) {
        linear(" " + mode + layout, mode, last);
      }
      spatial(" padded" + layout, false, last);
      spatial(" same" + layout, true, last);
      weightFormats(layout, last);
      add("upsampling2d" + layout, g -> g.sd.cnn().upsampling2d(g.normal(2, 3, 2, 2), 2, 3, !last));
      add("upsampling3d" + layout, g -> g.sd.cnn().upsampling3d(g.normal(1, 2, 3, 2, 2), !last, 2, 1, 3));
      // ND4J's indices are right only for a window of one cell.
      add("max_pool_with_argmax" + layout, g -> g.sd.cnn().maxPoolWithArgmax(g.normal(2, 2, 3, 2),
          pooling(new long[] {1, 1, 1, 1, 0, 0, 1, 1, 1}, last).build()));
    }
    WINDOWS.forEach((name, window) -> patches(" " + name, window));
    others();
  }

  private static SDVariable image(Sample g, boolean last, long channels, long... space) {
    return g.normal(shape(last, channels, space));
  }

  private static long[] shape(boolean last, long channels, long... space) {
    return last ? with(with(new long[] {2}, space), channels) : with(new long[] {2, channels}, space);
  }

  private static long[] with(long[] first, long... rest) {
    return LongStream.concat(LongStream.of(first), LongStream.of(rest)).toArray();
  }

  private static SDVariable filter(Sample g, int format, long in, long out, long... window) {
    return g.weight(switch (format) {
      case 0 -> with(window, in, out);
      case 1 -> with(new long[] {out, in}, window);
      default -> with(with(new long[] {out}, window), in);
    });
  }

  private static Conv2DConfig.Conv2DConfigBuilder conv(long[] w, boolean last) {
    return Conv2DConfig.builder().kH(w[0]).kW(w[1]).sH(w[2]).sW(w[3]).pH(w[4]).pW(w[5]).dH(w[6]).dW(w[7])
        .paddingMode(PaddingMode.values()[(int) w[8]]).dataFormat(last ? "NHWC" : "NCHW");
  }

  private static Pooling2DConfig.Pooling2DConfigBuilder pooling(long[] w, boolean last) {
    return Pooling2DConfig.builder().kH(w[0]).kW(w[1]).sH(w[2]).sW(w[3]).pH(w[4]).pW(w[5]).dH(w[6]).dW(w[7])
        .paddingMode(PaddingMode.values()[(int) w[8]]).isNHWC(last);
  }

  private void planar(String name, long[] w, boolean last) {
    int layout = last ? 1 : 0;
    add("conv2d" + name, g -> g.sd.cnn().conv2d(image(g, last, 2, 5, 6), g.weight(w[0], w[1], 2, 3), g.weight(3),
        conv(w, last).build()));
    add("depthwise_conv2d" + name, g -> g.sd.cnn().depthWiseConv2d(image(g, last, 2, 5, 6),
        g.weight(w[0], w[1], 2, 2), g.weight(4), conv(w, last).build()));
    add("sconv2d" + name, g -> g.sd.cnn().separableConv2d(image(g, last, 2, 5, 6), g.weight(w[0], w[1], 2, 2),
        g.weight(1, 1, 4, 3), g.weight(3), conv(w, last).build()));
    add("maxpool2d" + name, g -> g.sd.cnn().maxPooling2d(image(g, last, 2, 5, 6), pooling(w, last).build()));
    add("avgpool2d" + name, g -> g.sd.cnn().avgPooling2d(image(g, last, 2, 5, 6), pooling(w, last).build()));
    add("avgpool2d counting the padding" + name,
        g -> g.sd.cnn().avgPooling2d(image(g, last, 2, 5, 6), pooling(w, last).extra(1).build()));
    add("pnormpool2d" + name, g -> g.op("pnormpool2d", image(g, last, 2, 5, 6)).iargs(with(w, 2 + layout, layout)).out());
    if (w[8] == 2) {
      return;
    }
    add("deconv2d" + name, g -> g.sd.cnn().deconv2d(image(g, last, 3, 3, 2), g.weight(w[0], w[1], 2, 3), g.weight(2),
        DeConv2DConfig.builder().kH(w[0]).kW(w[1]).sH(w[2]).sW(w[3]).pH(w[4]).pW(w[5]).dH(w[6]).dW(w[7])
            .isSameMode(w[8] == 1).dataFormat(last ? "NHWC" : "NCHW").build()));
    add("deconv2d_tf" + name, g -> {
      long height = w[8] > 0 ? positions(w, 0, 5) * w[2] : 5;
      int[] wanted = LongStream.of(shape(last, 2, height, 6)).mapToInt(size -> (int) size).toArray();
      SDVariable x = image(g, last, 3, positions(w, 0, 5), positions(w, 1, 6));
      return g.op("deconv2d_tf", g.ints(wanted), g.weight(w[0], w[1], 2, 3), x).iargs(with(w, layout)).out(DataType.FLOAT);
    });
  }

  private static long positions(long[] w, int axis, long size) {
    long room = w[8] > 0 ? size - 1 : size + 2 * w[4 + axis] - (w[axis] - 1) * w[6 + axis] - 1;
    return room / w[2 + axis] + 1;
  }

  private void linear(String name, PaddingMode mode, boolean last) {
    for (int stride : new int[] {1, 2, 4}) {
      int size = stride == 4 ? 1 : 3;
      add("conv1d stride " + stride + name, g -> g.sd.cnn().conv1d(image(g, last, 2, 8), g.weight(size, 2, 3), g.weight(3),
          Conv1DConfig.builder().k(size).s(stride).p(1).d(stride == 1 ? 2 : 1).paddingMode(mode)
              .dataFormat(last ? "NWC" : "NCW").build()));
    }
  }

  private void spatial(String name, boolean same, boolean last) {
    String layout = last ? "NDHWC" : "NCDHW";
    add("conv3dnew" + name, g -> g.sd.cnn().conv3d(image(g, last, 2, 3, 4, 5), g.weight(2, 3, 2, 2, 3), g.weight(3),
        Conv3DConfig.builder().kD(2).kH(3).kW(2).sH(2).pD(1).dW(2).biasUsed(true)
            .paddingMode(same ? PaddingMode.SAME : PaddingMode.VALID).dataFormat(layout).build()));
    add("deconv3d" + name, g -> g.sd.cnn().deconv3d(image(g, last, 3, 3, 2, 2), g.weight(2, 3, 2, 2, 3), g.weight(2),
        DeConv3DConfig.builder().kD(2).kH(3).kW(2).sH(2).pD(1).dW(2).isSameMode(same).dataFormat(layout).build()));
    var pooling = Pooling3DConfig.builder().kD(2).kH(3).kW(2).sD(1).sH(2).sW(1).pD(1).dW(2).isSameMode(same).isNCDHW(!last);
    add("maxpool3dnew" + name, g -> g.sd.cnn().maxPooling3d(image(g, last, 2, 3, 4, 5), pooling.build()));
    add("avgpool3dnew" + name, g -> g.sd.cnn().avgPooling3d(image(g, last, 2, 3, 4, 5), pooling.build()));
    add("avgpool3dnew counting the padding" + name, g -> g.op("avgpool3dnew", image(g, last, 2, 3, 4, 5))
        .iargs(2, 3, 2, 1, 2, 1, 1, 1, 0, 1, 1, 1, same ? 1 : 0, 1, last ? 1 : 0).out());
    add("conv3dnew with gaps" + name, g -> g.op("conv3dnew", image(g, last, 2, 3, 4, 6), g.weight(1, 1, 1, 2, 3))
        .iargs(1, 1, 1, 3, 2, 3, 0, 0, 0, 1, 1, 1, same ? 1 : 0, last ? 1 : 0).out());
  }

  private void weightFormats(String layoutName, boolean last) {
    int layout = last ? 1 : 0;
    long[] w = WINDOWS.get("plain");
    long[] solid = {2, 1, 2, 1, 1, 1, 0, 0, 0, 1, 1, 1, 0};
    for (WeightsFormat format : WeightsFormat.values()) {
      int f = format.ordinal();
      String name = " weights " + format + layoutName;
      var config = conv(w, last).weightsFormat(format).build();
      add("conv2d" + name, g -> g.sd.cnn().conv2d(image(g, last, 2, 3, 4), filter(g, f, 2, 4, 2, 3), config));
      add("conv3dnew" + name, g -> g.op("conv3dnew", image(g, last, 3, 3, 2, 3), filter(g, f, 3, 4, 2, 1, 2))
          .iargs(with(solid, layout, f)).out());
      add("pointwise_conv2d" + name, g -> g
          .op("pointwise_conv2d", image(g, last, 2, 3, 2), filter(g, f, 2, 3, 1, 1), g.weight(3)).iargs(layout, f).out());
      add("depthwise_conv2d" + name, g -> g.op("depthwise_conv2d", image(g, last, 3, 3, 4), filter(g, f, 3, 2, 2, 3))
          .iargs(with(w, layout, f)).out());
      add("sconv2d" + name, g -> g
          .op("sconv2d", image(g, last, 3, 3, 4), filter(g, f, 3, 2, 2, 3), filter(g, f, 6, 2, 1, 1))
          .iargs(with(w, layout, f)).out());
      add("deconv2d" + name, g -> g.op("deconv2d", image(g, last, 4, 2, 2), filter(g, f, 2, 4, 2, 3))
          .iargs(with(w, layout, f)).out());
      add("deconv2d_tf" + name, g -> g
          .op("deconv2d_tf", last ? g.ints(2, 3, 4, 2) : g.ints(2, 2, 3, 4), filter(g, f, 2, 4, 2, 3), image(g, last, 4, 2, 2))
          .iargs(with(w, layout, f)).out(DataType.FLOAT));
      add("deconv3d" + name, g -> g.op("deconv3d", image(g, last, 4, 2, 2, 1), filter(g, f, 3, 4, 2, 1, 2))
          .iargs(with(solid, layout, f)).out());
    }
  }

  private void patches(String name, long[] w) {
    add("im2col" + name, g -> g.sd.cnn().im2Col(g.normal(1, 2, 5, 6), conv(w, false).build()));
    if (w[8] == 2) {
      return;
    }
    add("col2im" + name, g -> g.op("col2im", g.normal(1, 2, w[0], w[1], positions(w, 0, 5), positions(w, 1, 6)))
        .iargs(w[2], w[3], w[4], w[5], 5, 6, w[6], w[7], w[8]).out());
    int[] n = LongStream.of(w).mapToInt(number -> (int) number).toArray();
    add("extract_image_patches" + name,
        g -> g.sd.cnn().extractImagePatches(g.normal(1, 5, 6, 2), n[0], n[1], n[2], n[3], n[6], n[7], n[8] > 0));
    add("dilation2d" + name, g -> new Dilation2D(g.sd, g.normal(2, 5, 6, 2), g.weight(w[0], w[1], 2),
        new int[] {1, n[2], n[3], 1}, new int[] {1, n[6], n[7], 1}, n[8] > 0).outputVariable());
  }

  private void others() {
    long[] plain = WINDOWS.get("plain");
    long[] padded = WINDOWS.get("padded");
    add("im2col with a pad value", g -> g.op("im2col", g.normal(1, 1, 3, 3)).iargs(padded).targs(7).out());
    add("col2im by the API", g -> g.sd.cnn().col2Im(g.normal(1, 2, 2, 2, 2, 3),
        Conv2DConfig.builder().kH(3).kW(4).build()));
    add("dilation2d by inputs", g -> g
        .op("dilation2d", g.normal(1, 5, 6, 2), g.weight(2, 2, 2), g.ints(1, 2, 1, 1), g.ints(1, 1, 2, 1)).iargs(1).out());
    add("sconv2d with only a bias",
        g -> g.op("sconv2d", g.normal(1, 2, 3, 4), g.weight(2, 3, 2, 2), g.weight(4)).iargs(plain).out());
    add("sconv2d with only depth weights", g -> g.op("sconv2d", g.normal(1, 2, 3, 4), g.weight(2, 3, 2, 1)).iargs(plain).out());
    add("conv2d sized by its weights",
        g -> g.op("conv2d", g.normal(1, 2, 3, 4), g.weight(2, 3, 2, 2)).iargs(-1, -1, 1, 1, 0, 0, 1, 1, 0).out());
    add("deconv2d strided and dilated",
        g -> g.op("deconv2d", g.normal(1, 2, 3, 3), g.weight(3, 3, 1, 2)).iargs(3, 3, 2, 3, 1, 0, 4, 2, 0).out());
    add("avgpool2d over only padding", g -> g.op("avgpool2d", g.normal(1, 1, 2, 2)).iargs(1, 1, 1, 1, 1, 0, 1, 1, 0, 0, 0).out());
    add("maxpool3dnew with gaps", g -> g.op("maxpool3dnew", g.normal(1, 1, 3, 4, 6))
        .iargs(1, 2, 1, 3, 4, 3, 0, 0, 0, 1, 1, 1, 1, 0, 0).out());
    add("deconv3d with gaps", g -> g.op("deconv3d", g.normal(1, 2, 1, 2, 2), g.weight(1, 2, 1, 1, 2))
        .iargs(1, 2, 1, 3, 4, 2, 0, 0, 0, 1, 1, 1, 1, 0).out());
    add("deconv3d same with an odd overlap", g -> g.op("deconv3d", g.normal(1, 2, 2, 2, 2), g.weight(3, 2, 4, 1, 2))
        .iargs(3, 2, 4, 2, 1, 1, 0, 0, 0, 1, 1, 1, 1, 0).out());
    add("conv2d causal with gaps",
        g -> g.op("conv2d", g.normal(1, 2, 5, 6), g.weight(1, 2, 2, 2)).iargs(1, 2, 5, 6, 0, 0, 1, 1, 2).out());
    add("conv2d of no images", g -> g.op("conv2d", g.normal(0, 2, 3, 4), g.weight(2, 3, 2, 2)).iargs(plain).out());
    add("maxpool2d of integers", g -> g.op("maxpool2d", g.integers(DataType.INT, -9, 9, 1, 2, 3, 4)).iargs(with(plain, 0, 0)).out());
    add("maxpool2d over only padding", g -> g.op("maxpool2d", g.normal(1, 1, 2, 2)).iargs(1, 1, 1, 1, 1, 0, 1, 1, 0, 0, 0).out());
    add("extract_image_patches of integers",
        g -> g.sd.cnn().extractImagePatches(g.integers(DataType.INT, 1, 9, 1, 4, 4, 1), 3, 3, 1, 1, 1, 1, true));
    // Doubles never take a route through oneDNN.
    WINDOWS.forEach((name, w) -> add("conv2d and avgpool2d of doubles " + name, g -> {
      SDVariable x = g.normal(DataType.DOUBLE, 1, 1, 5, 6);
      return new SDVariable[] {
        g.op("conv2d", x, g.normal(DataType.DOUBLE, w[0], w[1], 1, 1)).iargs(w).out(),
        g.op("avgpool2d", x).iargs(with(w, 0, 0)).out()
      };
    }));
    for (DataType type : List.of(DataType.DOUBLE, DataType.HALF)) {
      for (String op : List.of("conv2d", "depthwise_conv2d", "deconv2d")) {
        add(op + " of " + type, g -> g.op(op, g.normal(type, 1, 2, 3, 4), g.normal(type, 2, 3, 2, 2)).iargs(plain).out());
      }
      for (String op : List.of("maxpool2d", "avgpool2d", "pnormpool2d")) {
        add(op + " of " + type, g -> g.op(op, g.normal(type, 1, 2, 3, 4)).iargs(with(plain, 1, 0)).out());
      }
    }
  }
}
