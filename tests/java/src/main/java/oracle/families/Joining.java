package oracle.families;

import static org.nd4j.linalg.api.buffer.DataType.*;

import oracle.Family;
import org.nd4j.autodiff.samediff.SDVariable;

public final class Joining extends Family {
  public Joining() {
    for (int axis : new int[] {0, 1, -1}) {
      add("concat " + axis, g ->
          g.sd.concat(axis, g.normal(2, 3, 2), g.weight(2, 3, 2), g.normal(2, 3, 2)));
      add("stack " + axis, g -> g.sd.stack(axis, g.normal(2, 3), g.normal(2, 3)));
      add("unstack " + axis, g -> g.sd.unstack(g.normal(2, 2, 2), axis, 2));
      add("split " + axis, g -> g.sd.split(g.normal(2, 4, 6), 2, axis));
      add("split_v " + axis, g -> g.sd.splitV(g.normal(4, 4, 4), g.ints(1, 3), 2, axis));
    }
    add("concat scalars", g -> g.sd.concat(0, g.normal(), g.normal(2), g.normal()));
    add("concat bool", g -> g.op("concat", g.bools(2, 1), g.bools(2, 3)).iargs(1).out());
    add("concat with empty", g -> g.sd.concat(0, g.normal(0, 3), g.normal(2, 3)));
    add("concat empties", g -> g.sd.concat(1, g.normal(0, 3), g.normal(0, 2)));
    add("concat axis input", g ->
        g.op("concat", g.normal(2, 1), g.normal(2, 3), g.sd.constant(1)).bargs(true).out());
    add("stack scalars", g -> g.sd.stack(0, g.integers(INT64, 0, 9), g.integers(INT64, 0, 9)));
    add("stack two types", g ->
        g.op("stack", g.integers(INT32, 0, 9, 2), g.integers(INT64, 0, 9, 2)).iargs(0).out());
    add("stack one", g -> g.sd.stack(1, g.normal(HALF, 3)));
    add("stack empties", g -> g.sd.stack(0, g.normal(0, 3), g.normal(0, 3)));
    add("parallel_stack", g -> g.op("parallel_stack", g.normal(2, 3), g.normal(2, 3)).out());
    add("unstack vector", g -> g.sd.unstack(g.integers(INT32, 0, 9, 3), 0, 3));
    add("unstack empty", g -> g.sd.unstack(g.normal(2, 0), 0, 2));
    add("split axis first", g ->
        g.op("split", g.sd.constant(1), g.normal(2, 6)).iargs(3).outs(FLOAT, FLOAT, FLOAT));
    add("split axis as vector", g ->
        g.op("split", g.ints(1), g.normal(2, 4)).iargs(2).outs(FLOAT, FLOAT));
    add("split axis last", g -> g.op("split", g.normal(2, 6), g.sd.constant(-1)).iargs(2).outs(2));
    add("split default axis", g -> g.op("split", g.normal(DOUBLE, 4, 2)).iargs(2).outs(2));
    add("split empty", g -> g.sd.split(g.normal(0, 4), 2, 1));
    add("split_v axis input", g ->
        g.op("split_v", g.normal(2, 5), g.ints(2, 1, 2), g.sd.constant(1)).outs(3));
    add("split_v empty part", g -> g.sd.splitV(g.normal(2, 5), g.ints(2, 0, 3), 3, 1));
    add("split_v leaving a rest", g -> g.sd.splitV(g.normal(2, 5), g.ints(2, 1), 2, 1));
    add("tear", g -> g.op("tear", g.normal(2, 3, 2)).iargs(1).outs(4));
    add("tear two axes", g -> g.op("tear", g.normal(2, 3, 4)).iargs(0, 2).outs(3));
    for (boolean cartesian : new boolean[] {true, false}) {
      add("meshgrid " + cartesian, g ->
          g.sd.math().meshgrid(new SDVariable[] {g.normal(2), g.normal(3), g.normal(4)},
              cartesian));
    }
    add("meshgrid of one", g -> g.op("meshgrid", g.normal(3)).outs(1));
    add("meshgrid default", g ->
        g.op("meshgrid", g.integers(INT32, 0, 9, 3), g.integers(INT32, 0, 9, 2)).outs(2));
    add("meshgrid of matrices", g -> g.op("meshgrid", g.normal(2, 2), g.normal()).outs(2));
  }
}
