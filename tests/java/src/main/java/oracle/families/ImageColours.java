package oracle.families;

import oracle.Family;
import oracle.Sample;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.custom.AdjustContrast;
import org.nd4j.linalg.api.ops.custom.AdjustHue;
import org.nd4j.linalg.api.ops.custom.AdjustSaturation;
import org.nd4j.linalg.factory.Nd4j;

public final class ImageColours extends Family {
  public ImageColours() {
    add("rgbToHsv", g -> g.sd.image().rgbToHsv(image(g)));
    add("hsvToRgb", g -> g.sd.image().hsvToRgb(image(g)));
    add("rgbToYiq", g -> g.sd.image().rgbToYiq(image(g)));
    add("yiqToRgb", g -> g.sd.image().yiqToRgb(image(g)));
    add("rgbToYuv", g -> g.sd.image().rgbToYuv(image(g)));
    add("yuvToRgb", g -> g.sd.image().yuvToRgb(image(g)));
    for (String op : "rgb_to_hsv hsv_to_rgb rgb_to_yiq yiq_to_rgb rgb_to_yuv yuv_to_rgb rgb_to_grs".split(" ")) {
      add(op + " of doubles out of range", g -> g.op(op, g.normal(DataType.DOUBLE, 5, 6, 3)).out());
      add(op + " on axis 1", g -> g.op(op, g.uniform(0, 1, 2, 3, 4)).iargs(1).out());
      add(op + " on axis -3", g -> g.op(op, g.uniform(0, 1, 3, 2, 4)).iargs(-3).out());
      add(op + " of ties", g -> g.op(op, ties(g)).out());
      add(op + " of one pixel", g -> g.op(op, g.uniform(0, 1, 3)).out());
      add(op + " of halves", g -> g.op(op, g.uniform(0, 1, 4, 3).castTo(DataType.HALF)).out());
      add(op + " of nothing", g -> g.op(op, g.normal(0, 3)).out());
    }
    add("rgb_to_grs of bytes", g -> g.op("rgb_to_grs", g.integers(DataType.UINT8, 0, 256, 20, 3)).out());
    add("rgb_to_grs of integers", g -> g.op("rgb_to_grs", g.integers(DataType.INT32, -99, 99, 20, 3)).out());

    for (double amount : new double[] {-1, -0.3, 0, 0.45, 1}) {
      add("adjustHue " + amount, g -> g.sd.image().adjustHue(image(g), amount));
    }
    for (double amount : new double[] {-0.5, 0, 0.4, 2.5}) {
      add("adjustSaturation " + amount, g -> g.sd.image().adjustSaturation(image(g), amount));
    }
    add("adjustHue by a fed amount", g -> new AdjustHue(g.sd, image(g), g.uniform(-1, 1)).outputVariable());
    add("adjustSaturation by a fed amount", g -> new AdjustSaturation(g.sd, image(g), g.uniform(0, 2)).outputVariable());
    for (String op : new String[] {"adjust_hue", "adjust_saturation"}) {
      add(op + " of doubles out of range", g -> g.op(op, g.normal(DataType.DOUBLE, 5, 6, 3)).targs(0.25).out());
      add(op + " on axis 0", g -> g.op(op, g.uniform(0, 255, 3, 2, 4)).iargs(0).targs(0.7).out());
      add(op + " of ties", g -> g.op(op, ties(g)).targs(0.5).out());
      add(op + " of nothing", g -> g.op(op, g.normal(0, 2, 3)).targs(0.5).out());
    }

    add("adjustContrast", g -> g.sd.image().adjustContrast(image(g), 1.7));
    add("adjustContrast by a fed factor", g -> new AdjustContrast(g.sd, image(g), g.uniform(0, 2)).outputVariable());
    for (String op : new String[] {"adjust_contrast", "adjust_contrast_v2"}) {
      add(op + " of a batch", g -> g.op(op, g.normal(2, 3, 4, 2)).targs(0.3).out());
      add(op + " of rank 3", g -> g.op(op, g.normal(DataType.DOUBLE, 3, 4, 1)).targs(-2.1).out());
      add(op + " of rank 5", g -> g.op(op, g.normal(2, 2, 3, 2, 3), g.sd.constant(2f)).out());
      add(op + " of nothing", g -> g.op(op, g.normal(0, 2, 2, 3)).targs(2).out());
    }
  }

  private static SDVariable image(Sample g) {
    return g.uniform(0, 1, 2, 3, 4, 3);
  }

  /** Every pixel whose channels are 0, a half or 1. */
  private static SDVariable ties(Sample g) {
    float[][] pixels = new float[27][];
    java.util.Arrays.setAll(pixels, n -> new float[] {n / 9 / 2f, n / 3 % 3 / 2f, n % 3 / 2f});
    return g.fed(Nd4j.createFromArray(pixels).reshape(3, 9, 3));
  }
}
