package oracle.families;

import static org.nd4j.linalg.api.buffer.DataType.*;

import oracle.Family;
import oracle.Sample;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.enums.DataFormat;
import org.nd4j.enums.PadMode;
import org.nd4j.linalg.api.ops.custom.Roll;
import org.nd4j.linalg.factory.Nd4j;

public final class Rearranging extends Family {
  public Rearranging() {
    for (PadMode mode : PadMode.values()) {
      add("pad " + mode, g -> g.sd.nn().pad(g.normal(3, 4), pairs(g, 1, 2, 3, 0), mode, 1.5));
      add("pad vector " + mode, g ->
          g.sd.nn().pad(g.integers(INT32, 0, 99, 4), pairs(g, 2, 1), mode, 7));
    }
    add("pad value input", g ->
        g.op("pad", g.normal(2, 2), pairs(g, 1, 0, 0, 2), g.normal()).iargs(0).targs(5).out());
    add("pad default value", g ->
        g.op("pad", g.normal(DOUBLE, 2, 2), pairs(g, 1, 0, 0, 2)).iargs(0).out());
    add("pad empty", g -> g.sd.nn().pad(g.normal(0, 2), pairs(g, 1, 1, 0, 1), 2));
    for (int mode : new int[] {0, 1}) {
      add("mirror_pad " + mode, g ->
          g.op("mirror_pad", g.normal(3, 2, 4), pairs(g, 2, 1, 0, 0, 1, 3 + mode)).iargs(mode)
              .out());
      add("mirror_pad vector " + mode, g ->
          g.op("mirror_pad", g.normal(4), g.ints(2, 1)).iargs(mode).out());
    }

    add("reverse", g -> g.sd.reverse(g.normal(2, 3, 4), 1));
    add("reverse two axes", g -> g.sd.reverse(g.normal(2, 3, 4), 0, -1));
    add("reverse no axes", g -> g.op("reverse", g.normal(2, 3)).out());
    add("reverse by input", g ->
        g.op("reverse", g.integers(INT64, 0, 99, 2, 3), g.ints(-1)).iargs(0).out());
    add("reverse empty", g -> g.sd.reverse(g.normal(0, 3), 1));
    add("reverse_sequence", g ->
        g.sd.reverseSequence(g.normal(4, 3, 2), g.fed(Nd4j.createFromArray(3, 0, 2, 1)), 1, 0));
    add("reverse_sequence batch last", g ->
        g.sd.reverseSequence(g.normal(4, 2, 3), g.integers(INT64, 2, 5, 3), 0, 2));
    add("reverse_sequence defaults", g ->
        g.sd.reverseSequence(g.normal(3, 4), g.integers(INT32, 2, 4, 3)));

    // Most other shifts give something in ND4J that is no rotation at all.
    for (int shift : new int[] {0, 1, 2}) {
      add("roll flat " + shift, g -> new Roll(g.sd, g.normal(3, 4), shift).outputVariable());
      add("roll axes " + shift, g -> g.op("roll", g.normal(3, 2, 4)).iargs(shift, 0, -1).out());
    }
    add("roll flat back", g -> new Roll(g.sd, g.normal(3, 4), -1).outputVariable());
    add("roll flat around", g -> new Roll(g.sd, g.normal(3, 4), 15).outputVariable());
    add("roll by inputs", g ->
        new Roll(g.sd, g.normal(3, 4, 5), g.ints(2, 1), g.ints(1, 2)).outputVariable());
    add("roll vector", g ->
        new Roll(g.sd, g.normal(7), g.sd.constant(3), g.sd.constant(0)).outputVariable());

    for (DataFormat format : DataFormat.values()) {
      add("space_to_depth " + format, g ->
          g.sd.cnn().spaceToDepth(g.normal(2, 4, 6, 2), 2, format));
      add("depth_to_space " + format, g ->
          g.sd.cnn().depthToSpace(g.normal(1, 8, 3, 12), 2, format));
    }
    add("space_to_batch", g ->
        g.sd.cnn().spaceToBatch(g.normal(2, 2, 4, 3), new int[] {2, 2}, new int[] {1, 1}, 1, 1));
    add("space_to_batch uneven", g ->
        g.op("space_to_batch", g.normal(2, 5, 1, 2), pairs(g, 1, 0, 0, 2)).iargs(3).out());
    add("batch_to_space", g ->
        g.sd.cnn().batchToSpace(g.normal(8, 2, 3, 2), new int[] {2, 2}, new int[] {1, 0}, 1, 2));
    add("space_to_batch_nd", g ->
        g.op("space_to_batch_nd", g.normal(2, 3, 5, 2), g.ints(2, 3), pairs(g, 1, 0, 0, 1)).out());
    add("space_to_batch_nd one axis", g ->
        g.op("space_to_batch_nd", g.normal(2, 6, 2, 2), g.ints(3), pairs(g, 0, 0)).out());
    add("batch_to_space_nd", g ->
        g.op("batch_to_space_nd", g.normal(12, 2, 2, 2), g.ints(2, 3), pairs(g, 1, 0, 0, 2)).out());
    add("batch_to_space_nd three axes", g ->
        g.op("batch_to_space_nd", g.normal(6, 2, 1, 2), g.ints(1, 3, 2),
            pairs(g, 0, 0, 0, 0, 0, 0)).out());
  }

  private static SDVariable pairs(Sample g, int... widths) {
    return g.sd.constant(Nd4j.createFromArray(widths).reshape(-1, 2));
  }
}
