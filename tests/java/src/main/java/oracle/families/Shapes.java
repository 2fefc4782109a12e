package oracle.families;

import static org.nd4j.linalg.api.buffer.DataType.*;

import java.util.List;
import oracle.Family;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.impl.shape.BroadcastDynamicShape;
import org.nd4j.linalg.api.ops.impl.shape.Flatten2D;
import org.nd4j.linalg.api.ops.impl.shape.ShapeN;
import org.nd4j.linalg.factory.Nd4j;

public final class Shapes extends Family {
  public Shapes() {
    passingThrough();
    reading();
    reshaping();
    copying();
  }

  private void passingThrough() {
    for (DataType type : List.of(DOUBLE, FLOAT, HALF, BFLOAT16)) {
      add("identity " + type, g -> g.sd.identity(g.normal(type, 2, 3)));
      add("stored " + type, g ->
          g.sd.identity(g.sd.constant(Nd4j.createFromArray(1.5, -300).castTo(type))));
    }
    for (DataType type : List.of(INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64, BOOL)) {
      add("identity " + type, g ->
          g.sd.identity(g.integers(type, 0, type == BOOL ? 2 : 120, 2, 3)));
      add("stored " + type, g ->
          g.sd.identity(g.sd.constant(Nd4j.createFromArray(0, 1, 100).castTo(type))));
      add("transpose " + type, g ->
          g.sd.transpose(g.integers(type, 0, type == BOOL ? 2 : 120, 2, 3)));
    }
    add("identity scalar", g -> g.sd.identity(g.normal()));
    add("identity empty", g -> g.sd.identity(g.normal(2, 0, 3)));
    add("identity stored empty", g -> g.sd.identity(g.sd.constant(Nd4j.create(INT32, 0, 3))));
    add("identity batch", g -> g.sd.identity(g.batch(3, 2)));
    add("F-ordered input", g -> g.fed(Nd4j.arange(24).reshape(2, 3, 4).dup('f')).reshape(4, 6));
    add("F-ordered weight", g ->
        g.batch(2, 3).mmul(g.sd.var(Nd4j.arange(12).castTo(FLOAT).reshape(3, 4).dup('f'))));
    add("identity_n", g ->
        g.op("identity_n", g.normal(2), g.integers(INT32, 0, 9, 3, 1)).outs(FLOAT, INT32));
    add("stop_gradient", g -> g.op("stop_gradient", g.normal(2, 3)).out());
  }

  private void reading() {
    for (long[] shape : new long[][] {{2, 3, 4}, {}, {2, 0}}) {
      add("shape_of rank " + shape.length, g -> g.sd.shape(g.normal(shape)));
      add("size rank " + shape.length, g -> g.sd.size(g.normal(shape)));
      add("rank " + shape.length, g -> g.sd.rank(g.normal(shape)));
    }
    add("shape_of int32", g -> g.op("shape_of", g.normal(2, 3)).iargs(9).out(INT32));
    add("shapes_of", g ->
        new ShapeN(g.sd, new SDVariable[] {g.normal(2, 3), g.bools(4)}, false).outputVariables());
    add("size_at", g -> g.sd.sizeAt(g.normal(2, 3, 4), 1));
    add("size_at negative", g -> g.sd.sizeAt(g.normal(2, 3, 4), -1));
    add("broadcast_dynamic_shape", g ->
        new BroadcastDynamicShape(g.sd, g.ints(2, 1, 4), g.ints(3, 1)).outputVariable());
    add("broadcast_dynamic_shape of one", g ->
        g.op("broadcast_dynamic_shape", g.ints(1), g.ints(3, 2)).out());
    add("broadcast_dynamic_shape of zero", g ->
        g.op("broadcast_dynamic_shape", g.ints(2, 0), g.ints(2, 1)).out());
  }

  private void reshaping() {
    add("reshape", g -> g.sd.reshape(g.batch(2, 3, 4), -1, 8));
    add("reshape to a read shape", g -> g.sd.reshape(g.normal(6), g.sd.shape(g.batch(3, 2))));
    add("reshape to a fed shape [numpy]", g ->
        g.sd.reshape(g.normal(6), g.fed(Nd4j.createFromArray(2, -1))));
    add("reshape F", g -> g.op("reshape", g.normal(2, 3, 4)).iargs(-102, 4, 6).out());
    add("reshape F by input", g ->
        g.op("reshape", g.normal(2, 3, 4), g.ints(4, -1)).iargs(-102).out());
    add("reshape scalar", g -> g.sd.reshape(g.normal(), 1, 1));
    add("reshape to scalar", g -> g.sd.reshape(g.normal(1, 1), g.sd.constant(Nd4j.empty(INT64))));
    add("reshape empty", g -> g.sd.reshape(g.normal(0, 6), 2, 0, 3));
    add("reshape empty, unknown size", g -> g.sd.reshape(g.normal(0, 6), -1, 3));
    add("reshape empty, unknown and zero", g -> g.sd.reshape(g.normal(0, 6), 0, -1, 2));
    add("reshapeas", g -> g.op("reshapeas", g.normal(2, 6), g.normal(3, 4)).out());
    add("flatten", g -> g.sd.flatten(g.normal(2, 3), g.normal(), g.normal(2, 1, 2)));
    add("flatten F", g -> g.sd.flatten(new SDVariable[] {g.normal(2, 3), g.normal(2, 3, 2)}, "f"));
    for (int axis : new int[] {0, 1, 2, 3, -1}) {
      add("flatten_2d " + axis, g -> new Flatten2D(g.sd, g.normal(2, 3, 4), axis).outputVariable());
    }
    add("squeeze", g -> g.sd.squeeze(g.normal(1, 3, 1), -1));
    add("squeeze all", g -> g.op("squeeze", g.normal(1, 3, 1, 2)).out());
    add("squeeze by input", g -> g.op("squeeze", g.normal(1, 3, 1, 1), g.ints(0, -1)).out());
    add("squeeze a long axis", g -> g.sd.squeeze(g.normal(1, 3), 1));
    add("squeeze to scalar", g -> g.sd.squeeze(g.normal(1), 0));
    add("squeeze scalar", g -> g.sd.squeeze(g.normal(), 0));
    add("squeeze empty", g -> g.sd.squeeze(g.normal(1, 0, 2), 0));
    add("expand_dims", g -> g.sd.expandDims(g.normal(2, 3), 1));
    add("expand_dims negative", g -> g.sd.expandDims(g.normal(2, 3), -1));
    add("expand_dims scalar", g -> g.sd.expandDims(g.normal(), 0));
    add("expand_dims empty", g -> g.sd.expandDims(g.normal(0, 2), 1));
    add("expand_dims by input", g -> g.op("expand_dims", g.normal(2, 3), g.sd.constant(-2)).out());
    add("permute", g -> g.sd.permute(g.normal(2, 3, 4), 2, 0, 1));
    add("permute by input", g -> g.sd.permute(g.normal(2, 3, 4), g.ints(1, 2, 0)));
    add("permute empty", g -> g.sd.permute(g.normal(2, 0, 4), 2, 0, 1));
    add("transpose", g -> g.sd.transpose(g.normal(2, 3, 4)));
    add("transpose scalar", g -> g.sd.transpose(g.normal()));
    add("transpose by input", g -> g.op("transpose", g.normal(2, 3, 4), g.ints(0, 2, 1)).out());
  }

  private void copying() {
    add("broadcast_to", g -> g.op("broadcast_to", g.normal(3, 1), g.ints(2, 3, 4)).out());
    add("broadcast_to scalar", g ->
        g.op("broadcast_to", g.integers(INT64, 1, 9), g.ints(2, 2)).out());
    add("tile", g -> g.sd.tile(g.normal(2, 1, 3), 2, 3, 2));
    add("tile by input", g -> g.sd.tile(g.integers(INT32, 0, 9, 2, 3), g.ints(1, 2)));
    add("tile bool", g -> g.sd.tile(g.bools(3), 2));
    add("tile empty", g -> g.sd.tile(g.normal(0, 3), 2, 2));
    add("tile_to_shape", g -> g.op("tile_to_shape", g.normal(3, 1)).iargs(2, 3, 4).out());
    add("repeat", g -> g.op("repeat", g.normal(2, 3)).iargs(2, 0).out());
    add("repeat each", g -> g.op("repeat", g.normal(2, 3)).iargs(2, 1, 3, -1).out());
  }
}
