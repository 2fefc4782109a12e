package oracle.families;

import static org.nd4j.autodiff.samediff.SDIndex.all;
import static org.nd4j.autodiff.samediff.SDIndex.interval;
import static org.nd4j.autodiff.samediff.SDIndex.point;
import static org.nd4j.linalg.api.buffer.DataType.*;

import oracle.Family;
import oracle.Sample;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.linalg.api.ops.impl.shape.CreateView;
import org.nd4j.linalg.factory.Nd4j;

/** ND4J gets negative strides wrong, and some other slices: test_shape_ops.py has those. */
public final class Slicing extends Family {
  public Slicing() {
    add("slice", g -> g.sd.slice(g.normal(3, 4, 5), new int[] {1, 0, 2}, 2, -1, 1));
    add("slice by inputs", g ->
        g.sd.slice(g.integers(INT64, 0, 99, 3, 4), g.ints(1, 1), g.ints(-1, 2)));
    add("slice fed [numpy]", g ->
        g.sd.slice(g.normal(5), g.fed(Nd4j.createFromArray(1)), g.ints(3)));
    add("slice nothing", g -> g.sd.slice(g.normal(3, 4), new int[] {1, 0}, 0, 2));

    strided("plain", of(0, 1, 1), of(2, 4, 5), of(1, 2, 3), 0, 0, 0, 0, 0);
    strided("negative bounds", of(-2, -3, 0), of(3, -1, -2), of(1, 1, 1), 0, 0, 0, 0, 0);
    strided("open ends", of(1, 1, 1), of(2, 2, 2), of(1, 1, 1), 5, 6, 0, 0, 0);
    strided("leading axes", of(1), of(3), of(1), 0, 0, 0, 0, 0);
    strided("ellipsis between", of(1, 0, 1), of(2, 0, 4), of(1, 1, 2), 0, 0, 2, 0, 0);
    strided("new axis", of(0, 0, 1), of(2, 0, 3), of(1, 1, 1), 0, 0, 0, 2, 0);
    strided("new axis last", of(0, 0), of(0, 0), of(1, 1), 0, 0, 1, 2, 0);
    strided("shrink", of(1, 0, 2), of(2, 4, 3), of(1, 1, 1), 0, 0, 0, 0, 5);
    strided("shrink negative", of(0, -1), of(3, 0), of(1, 1), 0, 0, 0, 0, 2);
    strided("shrink to scalar", of(1, 2, 3), of(2, 3, 4), of(1, 1, 1), 0, 0, 0, 0, 7);
    strided("shrink open", of(1, 2, 3), of(2, 3, 4), of(1, 1, 1), 1, 1, 0, 0, 1);
    strided("every mask", of(1, 0, 0, 2), of(2, 0, 0, 0), of(1, 1, 1, 1), 0, 8, 4, 2, 1);
    strided("nothing", of(1, 0, 0), of(1, 4, 5), of(1, 1, 1), 0, 0, 0, 0, 0);
    strided("crossed", of(2, 0, 0), of(1, 4, 5), of(1, 1, 1), 0, 0, 0, 0, 0);
    add("strided by inputs", g ->
        g.sd.stridedSlice(g.normal(4, 5), g.ints(-3, 0), g.ints(3, 5), g.ints(1, 2)));
    add("strided by inputs with masks", g ->
        g.sd.stridedSlice(g.normal(3, 4, 5), g.ints(1, 2, 1), g.ints(2, 3, 2), g.ints(1, 1, 1), 2,
            4, 0, 0, 1));
    add("strided empty", g -> g.sd.stridedSlice(g.normal(0, 4), of(0, 1), of(0, 3), 1, 1));
    add("strided shape", g -> g.sd.shape(g.batch(3, 4)).get(point(0)));

    add("get", g -> g.normal(3, 4, 5).get(point(1), all(), interval(1, 2, 5)));
    add("get last", g -> g.normal(3, 4, 5).get(all(), point(-1)));
    add("get keeping the axis", g -> g.normal(3, 4).get(point(1, true), interval(0, -1)));

    add("view", g ->
        g.sd.createView(computed(g), CreateView.createPoint(g.sd, 1), CreateView.createAll(g.sd),
            CreateView.createInterval(g.sd, 1, 5, 2, 0)));
    add("view inclusive", g ->
        g.sd.createView(computed(g), CreateView.createInterval(g.sd, 0, 1, 1, 1)));
    add("view new axis", g ->
        g.sd.createView(computed(g), CreateView.createAll(g.sd), CreateView.createNewAxis(g.sd),
            CreateView.createPoint(g.sd, 2)));
    add("view negative point", g -> g.sd.createView(computed(g), CreateView.createPoint(g.sd, -1)));
    add("view negative end", g ->
        g.sd.createView(computed(g), CreateView.createInterval(g.sd, 0, -1, 1, 0)));
    add("view by variables", g ->
        g.sd.createView(computed(g), CreateView.createPoint(g.sd, g.sd.constant(1L)),
            CreateView.createInterval(g.sd, g.sd.constant(1L), g.sd.constant(3L), null, null)));
    add("getView", g -> computed(g).getView(point(1), all(), interval(1, 3)));
  }

  private static SDVariable computed(Sample g) {
    return g.sd.identity(g.normal(3, 4, 5));
  }

  private static long[] of(long... values) {
    return values;
  }

  private void strided(
      String name, long[] begin, long[] end, long[] strides,
      int beginMask, int endMask, int ellipsisMask, int newAxisMask, int shrinkMask) {
    add("strided " + name, g -> g.sd.stridedSlice(
        g.normal(3, 4, 5), begin, end, strides, beginMask, endMask, ellipsisMask, newAxisMask,
            shrinkMask));
  }
}
