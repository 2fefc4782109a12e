package oracle.families;

import oracle.Family;
import oracle.Sample;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.enums.ImageResizeMethod;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.impl.image.ImageResize;
import org.nd4j.linalg.factory.Nd4j;

public final class ImageResizing extends Family {
  // From 6 by 10: up, down, one of each, and unchanged. Several land exactly between two pixels.
  private static final int[][] SIZES = {{9, 13}, {4, 4}, {12, 5}, {6, 10}};
  private static final int[][] THIN = {{1, 1}, {1, 3}, {2, 1}};

  private interface Resize {
    SDVariable to(Sample g, SDVariable image, int[] size);
  }

  public ImageResizing() {
    for (boolean[] flags : new boolean[][] {{false, false}, {true, false}, {false, true}}) {
      String how = flags[0] ? " aligned" : flags[1] ? " half pixel" : "";
      Resize bilinear = (g, x, size) -> g.sd.image().resizeBiLinear(x, size[0], size[1], flags[0], flags[1]);
      Resize nearest = (g, x, size) -> g.op("resize_nearest_neighbor", x, g.ints(size)).bargs(flags).out();
      Resize bicubic = (g, x, size) -> g.sd.image().resizeBiCubic(x, g.ints(size), flags[0], flags[1]);
      everySize("resize_bilinear" + how, bilinear);
      everySize("resize_nearest_neighbor" + how, nearest);
      sizes("resize_bicubic" + how, SIZES, bicubic, 1, 6, 10, 2);
      sizes("resize_bicubic of one row" + how, SIZES, bicubic, 1, 1, 2, 1);
      sizes("resize_bilinear of one row" + how, SIZES, bilinear, 1, 1, 2, 1);
    }
    for (boolean align : new boolean[] {false, true}) {
      String how = align ? " aligned" : "";
      everySize("resize_area" + how, (g, x, size) -> g.op("resize_area", x).iargs(size[0], size[1]).bargs(align).out());
      for (int method : new int[] {0, 1, 3}) {
        sizes("resize_images " + method + how, SIZES,
            (g, x, size) -> g.op("resize_images", x, g.ints(size)).iargs(method).bargs(align).out(), 1, 6, 10, 1);
      }
    }
    for (ImageResizeMethod method : ImageResizeMethod.values()) {
      for (boolean antialias : new boolean[] {false, true}) {
        everySize("image_resize " + method + (antialias ? " antialias" : ""),
            (g, x, size) -> g.sd.image().imageResize(x, g.ints(size), false, antialias, method));
      }
      add("image_resize " + method + " of bytes", g -> g.op("image_resize", g.integers(DataType.UINT8, 0, 256, 2, 4, 5, 3), g.ints(3, 7))
          .iargs(method.methodIndex()).out(method == ImageResizeMethod.ResizeNearest ? DataType.UINT8 : DataType.FLOAT));
    }
    for (int mode = 0; mode < 3; mode++) {
      int coordinates = mode;
      for (int each = 0; each < 4; each++) {
        int rounding = each;
        sizes("image_resize nearest, coordinates " + mode + ", rounding " + each, SIZES,
            (g, x, size) -> g.op("image_resize", x, g.ints(size)).iargs(1, coordinates, rounding).out(), 1, 6, 10, 1);
      }
      for (boolean exclude : new boolean[] {false, true}) {
        sizes("image_resize bicubic, coordinates " + mode + ", exclude " + exclude, SIZES,
            (g, x, size) -> g.op("image_resize", x, g.ints(size)).iargs(2, coordinates).targs(-0.6).bargs(false, false, exclude).out(), 1, 6, 10, 1);
      }
    }
    add("image_resize coefficient with antialias", g -> new ImageResize(g.sd, g.normal(1, 6, 10, 2), g.ints(4, 7), -0.75, false, true).outputVariable());
    add("image_resize keeps the aspect ratio", g -> g.sd.image().imageResize(g.normal(1, 6, 10, 2), g.ints(3, 5), true, false, ImageResizeMethod.ResizeBilinear));
    add("image_resize with defaults", g -> g.op("image_resize", g.batch(2, 3, 4, 3), g.ints(5, 6)).out());
    add("image_resize to a fed size [numpy]", g -> g.sd.image().imageResize(g.normal(1, 3, 4, 2), g.fed(Nd4j.createFromArray(5L, 6L)), ImageResizeMethod.ResizeLanczos3));
    add("image_resize far down", g -> g.sd.image().imageResize(g.normal(1, 41, 37, 1), g.ints(2, 3), false, true, ImageResizeMethod.ResizeLanczos3));
    add("resize_bicubic far up", g -> g.sd.image().resizeBiCubic(g.normal(1, 1, 37, 1), g.ints(4, 301), false, true));
    add("resize_nearest_neighbor of a long row", g -> g.op("resize_nearest_neighbor", g.normal(1, 1, 462, 1), g.ints(1, 594)).out());
    add("resize_area far down", g -> g.op("resize_area", g.normal(2, 41, 23, 1), g.ints(2, 1)).out());
    add("resize_images sizes as arguments", g -> g.op("resize_images", g.normal(2, 3, 4, 2)).iargs(5, 6).out());
    add("resize_images all as arguments", g -> g.op("resize_images", g.normal(2, 3, 4, 2)).iargs(5, 6, 3).out());
    add("resize_images all as inputs", g -> g.op("resize_images", g.normal(2, 3, 4, 2), g.ints(5, 6), g.sd.constant(1)).out());
    add("resize_images keeps the aspect ratio", g -> g.op("resize_images", g.normal(1, 6, 10, 2), g.ints(4, 4)).bargs(false, true).out());
    add("resize_nearest_neighbor sizes as arguments", g -> g.op("resize_nearest_neighbor", g.normal(2, 3, 4, 2)).iargs(5, 6).out());
    for (String op : new String[] {"resize_bilinear", "resize_nearest_neighbor", "resize_bicubic", "resize_area"}) {
      boolean isNearest = op.contains("nearest");
      add(op + " of rank 3", g -> g.op(op, g.normal(3, 4, 3), g.ints(5, 7)).out());
      add(op + " of integers", g -> g.op(op, g.integers(DataType.INT32, -9, 9, 2, 3, 4, 3), g.ints(5, 7)).out(isNearest ? DataType.INT32 : DataType.FLOAT));
      add(op + " of doubles", g -> g.op(op, g.normal(DataType.DOUBLE, 2, 3, 4, 1), g.ints(5, 7))
          .out(isNearest || op.contains("bilinear") ? DataType.DOUBLE : DataType.FLOAT));
      add(op + " of no images", g -> g.op(op, g.normal(0, 3, 4, 1), g.ints(5, 7)).out());
    }
    add("resize_bilinear of halves", g -> g.sd.image().resizeBiLinear(g.normal(DataType.HALF, 1, 3, 4, 2), 5, 7, false, true));
  }

  private void everySize(String name, Resize resize) {
    sizes(name, SIZES, resize, 1, 6, 10, 2);
    sizes(name + ", thin", THIN, resize, 2, 3, 5, 3);
  }

  private void sizes(String name, int[][] sizes, Resize resize, long... shape) {
    add(name, g -> {
      SDVariable image = g.normal(shape);
      return java.util.Arrays.stream(sizes).map(size -> resize.to(g, image, size)).toArray(SDVariable[]::new);
    });
  }
}
