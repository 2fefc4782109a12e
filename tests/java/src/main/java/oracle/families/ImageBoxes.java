package oracle.families;

import oracle.Family;
import oracle.Sample;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.impl.image.CropAndResize;
import org.nd4j.linalg.api.ops.impl.image.NonMaxSuppression;
import org.nd4j.linalg.api.ops.impl.image.NonMaxSuppressionV3;
import org.nd4j.linalg.api.ops.impl.image.NonMaxSuppressionWithOverlaps;
import org.nd4j.linalg.factory.Nd4j;

public final class ImageBoxes extends Family {
  public ImageBoxes() {
    for (CropAndResize.Method method : CropAndResize.Method.values()) {
      for (int[] size : new int[][] {{3, 4}, {1, 1}, {1, 5}}) {
        add("crop " + method + " to " + size[0] + " by " + size[1], g -> new CropAndResize(g.sd, g.normal(2, 5, 6, 2),
            g.uniform(-0.2, 1.2, 7, 4), g.integers(DataType.INT32, 0, 2, 7), g.ints(size), method, -7).outputVariable());
      }
      add("crop " + method + " of whole images", g -> new CropAndResize(g.sd, g.normal(1, 4, 6, 1),
          g.fed(Nd4j.createFromArray(new float[][] {{0, 0, 1, 1}, {1, 1, 0, 0}})), g.ints(0, 0), g.ints(7, 11), method, 9).outputVariable());
      // ND4J interpolates doubles as floats.
      add("crop " + method + " of doubles", g -> g.op("crop_and_resize", g.normal(DataType.DOUBLE, 2, 5, 6, 2),
          g.uniform(0, 1, 3, 4), g.integers(DataType.INT64, 0, 2, 3), g.ints(3, 2)).iargs(method.ordinal()).out().castTo(DataType.FLOAT));
    }
    // Rounding decides whether the last row and column of such a box are inside the image.
    add("crop up to the edges", g -> g.sd.image().cropAndResize(g.normal(1, 12, 8, 1),
        g.sd.concat(1, g.uniform(0, 1, 40, 2), g.sd.constant(Nd4j.ones(DataType.FLOAT, 40, 2))), g.ints(new int[40]), g.ints(4, 7), 99));
    add("cropAndResize", g -> g.sd.image().cropAndResize(g.normal(2, 5, 6, 3), g.uniform(0, 1.3, 3, 4), g.ints(1, 0, 1), g.ints(2, 3)));
    add("crop no boxes", g -> g.sd.image().cropAndResize(g.normal(2, 5, 6, 3), g.normal(0, 4), g.integers(DataType.INT32, 0, 1, 0), g.ints(2, 3)));

    for (int channels : new int[] {1, 3, 4}) {
      add("draw on " + channels + " channels", g -> g.op("draw_bounding_boxes", g.normal(2, 6, 7, channels), g.uniform(-0.4, 1.4, 2, 9, 4), g.normal(2, channels)).out());
      add("draw default colours on " + channels + " channels", g -> g.op("draw_bounding_boxes", g.normal(1, 2, 12, channels), columns(g), g.normal(0, 4)).out());
    }
    add("draw on halves", g -> g.op("draw_bounding_boxes", g.normal(DataType.HALF, 1, 2, 12, 3), columns(g), g.normal(5, 4)).out());

    add("nonMaxSuppression", g -> g.sd.image().nonMaxSuppression(boxes(g), g.normal(20), 4, 0.3, -9));
    add("nonMaxSuppression of fewer than asked", g -> g.sd.image().nonMaxSuppression(boxes(g), g.normal(20), 15, 0.1, -0.5));
    add("nonMaxSuppression from inputs", g -> new NonMaxSuppression(g.sd, boxes(g), g.normal(20), g.sd.constant(3), g.sd.constant(0.2f), g.sd.constant(0f)).outputVariable());
    add("NonMaxSuppressionV3", g -> new NonMaxSuppressionV3(g.sd, boxes(g), g.normal(20), g.sd.constant(15), g.sd.constant(0.1f), g.sd.constant(-0.5f)).outputVariable());
    for (String op : new String[] {"non_max_suppression", "non_max_suppression_v3"}) {
      add(op + " with defaults", g -> g.op(op, boxes(g), g.normal(20)).iargs(5).out(DataType.INT32));
      add(op + " of doubles", g -> g.op(op, g.normal(DataType.DOUBLE, 20, 4), g.normal(DataType.DOUBLE, 20)).iargs(5).targs(0.2).out(DataType.INT32));
      add(op + " of none asked", g -> g.op(op, boxes(g), g.normal(20)).iargs(0).out(DataType.INT32));
      add(op + " of none good enough", g -> g.op(op, boxes(g), g.normal(20)).iargs(5).targs(0.5, 9).out(DataType.INT32));
      add(op + " of no boxes", g -> g.op(op, g.normal(0, 4), g.normal(0)).iargs(5).out(DataType.INT32));
      // An overlap and a score that equal their thresholds, and two equal scores.
      add(op + " at the thresholds", g -> g.op(op,
          g.fed(Nd4j.createFromArray(new float[][] {{0, 0, 2, 2}, {0, 0, 2, 1}, {5, 5, 6, 6}, {3, 3, 4, 4}, {7, 7, 8, 8}})),
          g.fed(Nd4j.createFromArray(0.9f, 0.8f, 0.25f, 0.5f, 0.5f))).iargs(5).targs(0.5, 0.25).out(DataType.INT32));
    }
    add("overlaps", g -> new NonMaxSuppressionWithOverlaps(g.sd, overlaps(g), g.normal(12), 9, 0.5, 0).outputVariable());
    add("overlaps with other thresholds", g -> new NonMaxSuppressionWithOverlaps(g.sd, overlaps(g), g.uniform(0, 1, 12), 2, 0.4, 0.1).outputVariable());
    add("overlaps with low thresholds", g -> new NonMaxSuppressionWithOverlaps(g.sd, overlaps(g), g.uniform(0, 1, 12), 9, 0.2, 0.1).outputVariable());
    add("overlaps from inputs", g -> new NonMaxSuppressionWithOverlaps(g.sd, overlaps(g), g.uniform(0, 1, 12),
        g.sd.constant(9), g.sd.constant(0.5f), g.sd.constant(0f)).outputVariable());
    add("overlaps from other inputs", g -> new NonMaxSuppressionWithOverlaps(g.sd, overlaps(g), g.uniform(0, 1, 12),
        g.sd.constant(9), g.sd.constant(0.1f), g.sd.constant(0.6f)).outputVariable());
  }

  private static SDVariable boxes(Sample g) {
    return g.uniform(0, 1, 20, 4);
  }

  /** Not symmetric, and each box overlaps itself fully. */
  private static SDVariable overlaps(Sample g) {
    return g.uniform(0, 0.6, 12, 12).add(g.sd.constant(Nd4j.eye(12).castTo(DataType.FLOAT)));
  }

  /** Twelve boxes side by side, each one pixel wide in an image of width 12. */
  private static SDVariable columns(Sample g) {
    float[][][] boxes = new float[1][12][];
    java.util.Arrays.setAll(boxes[0], n -> new float[] {0, (n + 0.5f) / 11, 1, (n + 0.5f) / 11});
    return g.fed(Nd4j.createFromArray(boxes));
  }
}
