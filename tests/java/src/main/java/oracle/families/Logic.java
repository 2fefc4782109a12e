package oracle.families;

import static org.nd4j.linalg.api.buffer.DataType.*;

import oracle.ByNumber;
import oracle.ElementwiseFamily;
import oracle.Sample;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.impl.controlflow.Select;
import org.nd4j.linalg.api.ops.impl.transforms.CheckNumerics;
import org.nd4j.linalg.api.ops.impl.transforms.bool.BooleanNot;
import org.nd4j.linalg.api.ops.impl.transforms.custom.LogicalAnd;
import org.nd4j.linalg.api.ops.impl.transforms.custom.LogicalOr;
import org.nd4j.linalg.api.ops.impl.transforms.custom.LogicalXor;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.indexing.conditions.Conditions;

/** Comparisons, conditions, and the ops that pick by them. */
public final class Logic extends ElementwiseFamily {
  private static final double[] VALUES = {-3, -2, 0, 0.5, 1, 2, 2.000002, 3, NAN, INF, -INF};
  private static final double[] WHOLE = {-3, -2, 0, 1, 2, 3};
  private static final DataType[] TYPES = {FLOAT, INT32};

  public Logic() {
    comparisons();
    connectives();
    picking();
  }

  private static SDVariable values(Sample g, DataType type) {
    return of(g, type, type.isFPType() ? VALUES : WHOLE);
  }

  private static SDVariable small(Sample g, DataType type, long... shape) {
    return g.integers(type, 0, 3, shape);
  }

  private static SDVariable[] compared(Sample g, SDVariable x, SDVariable y) {
    return all(g.sd.eq(x, y), g.sd.neq(x, y), g.sd.lt(x, y), g.sd.lte(x, y), g.sd.gt(x, y), g.sd.gte(x, y));
  }

  private void comparisons() {
    for (DataType type : new DataType[] {FLOAT, DOUBLE, HALF, INT64, UINT8}) {
      add("compare " + type, g -> compared(g, small(g, type, 3, 1, 4), small(g, type, 2, 1)));
    }
    add("compare NaN", g -> compared(g, values(g, FLOAT), values(g, FLOAT)));
    add("compare scalars", g -> compared(g, small(g, INT32), small(g, INT32)));
    add("compare empties", g -> compared(g, g.normal(0, 3), g.normal(3)));
    add("compare booleans", g -> all(g.sd.eq(g.bools(8), g.bools(8)), g.sd.neq(g.bools(8), g.bools(8))));
    for (DataType type : TYPES) {
      add("compare " + type + " with a number", g -> {
        SDVariable x = values(g, type);
        return all(x.eq(2), x.neq(2), x.lt(2), x.lte(2), x.gt(2), x.gte(2), x.lt(2.5), x.eq(2.5));
      });
      add("tests of " + type, g -> {
        SDVariable x = values(g, type);
        return all(g.sd.math().isNaN(x), g.sd.math().isInfinite(x), g.sd.math().isFinite(x),
            ByNumber.test(4, x), ByNumber.test(6, x), ByNumber.test(8, x), ByNumber.test(7, x));
      });
    }
    for (String name : "eq neq lt lte gt gte".split(" ")) {
      add(name + "_scalar", g -> {
        SDVariable one = g.fed(Nd4j.scalar(1f)), two = g.fed(Nd4j.scalar(2f));
        return all(g.op(name + "_scalar", one, two).out(BOOL), g.op(name + "_scalar", two, two).out(BOOL),
            g.op(name + "_scalar", of(g, FLOAT, 3, 0), two).out(BOOL));
      });
    }
    for (int i = 0; i < 16; i++) {
      int mode = i;
      add("condition " + mode, g -> each(TYPES, type ->
          g.sd.matchCondition(values(g, type), Conditions.fromInt(mode, 2.0))));
      add("condition " + mode + " in a replacement", g -> {
        SDVariable x = of(g, FLOAT, 1, 1, 1, 1, -3, -3, -3, -3, NAN, NAN, NAN, NAN, INF, INF, INF, INF, 2.05,
            2);
        SDVariable y = of(g, FLOAT, 0.5, 4, NAN, -INF, 0.5, 4, NAN, -INF, 0.5, 4, NAN, -INF, 0.5, 4, NAN,
            -INF, 2, 2.05);
        return all(ByNumber.same(13, x, 2, 7, 0.1, mode), ByNumber.pairwise(13, x, y, 2, 0, 0.1, mode),
            ByNumber.pairwise(12, x, y, 2, 0, 0.1, mode));
      });
    }
    for (int number : new int[] {0, 1, 2, 3, 4, 6, 7, 8, 9, 10, 11}) {
      add("relation " + number, g -> all(ByNumber.scalarBool(number, small(g, FLOAT, 12), 1),
          ByNumber.pairwiseBool(number, small(g, FLOAT, 16), small(g, FLOAT, 16)),
          ByNumber.pairwiseBool(number, small(g, INT32, 16), small(g, INT32, 16)),
          ByNumber.broadcastBool(number, small(g, FLOAT, 3, 5), of(g, FLOAT, 0, 1, 2), 0)));
    }
    add("relation 5", g -> all(ByNumber.scalarBool(5, small(g, FLOAT, 12), 1, 3, 0, 2),
        ByNumber.pairwiseBool(5, small(g, FLOAT, 16), small(g, FLOAT, 16), 0, 1.5, 2),
        ByNumber.pairwiseBool(5, small(g, FLOAT, 16), small(g, FLOAT, 16), 4, 1.5, 0)));
  }

  private void connectives() {
    add("and, or, xor", g -> {
      SDVariable x = g.bools(3, 4), y = g.bools(3, 4);
      return all(g.sd.math().and(x, y), g.sd.math().or(x, y), g.sd.math().xor(x, y),
          new BooleanNot(g.sd, x).outputVariable());
    });
    for (int number : new int[] {7, 8, 9}) {
      add("connective " + number + " with another false", g ->
          ByNumber.pairwiseBool(number, small(g, FLOAT, 20), small(g, FLOAT, 20), 2));
    }
    add("boolean ops", g -> {
      SDVariable x = g.bools(3, 4), y = g.bools(4);
      return all(new LogicalAnd(g.sd, x, y).outputVariable(), new LogicalOr(g.sd, x, y).outputVariable(),
          new LogicalXor(g.sd, x, y).outputVariable(), g.op("boolean_not", x).out());
    });
    for (String name : "and or xor".split(" ")) {
      add("boolean_" + name + " of numbers", g ->
          each(TYPES, type -> g.op("boolean_" + name, of(g, type, 0, 1, 2, 3, 0.5, 6),
          of(g, type, 0, 2, 2, 0, 1, 3)).out()));
    }
  }

  private void picking() {
    add("select", g -> new Select(g.sd, all(g.bools(3, 4), g.normal(3, 4), g.normal(3, 4))).outputVariable());
    add("select rows", g -> g.op("select", g.bools(4), g.normal(4, 4), g.normal(4, 4)).out(FLOAT));
    add("select scalars", g -> g.op("select", g.bools(), small(g, INT32),
        g.integers(INT32, 5, 9)).out(INT32));
    add("where", g -> g.sd.where(g.normal(3, 4), g.normal(3, 4), g.bools(3, 4)));
    add("where on rows", g -> g.sd.where(small(g, INT64, 4, 4), small(g, INT64, 4, 4), g.bools(4)));
    add("where true", g -> all(g.sd.where(g.bools(2, 3, 2)), g.sd.where(g.bools(7))));
    add("where nothing is true", g -> g.sd.where(g.integers(BOOL, 0, 1, 2, 3)));
    add("where not zero", g -> g.op("Where", small(g, FLOAT, 3, 3)).out(INT64));
    add("where_np", g -> g.op("where_np", g.bools(3, 4), g.normal(3, 4), g.normal(3, 4)).out(FLOAT));
    add("where_np with a scalar", g -> g.op("where_np", g.bools(3, 4), g.normal(3, 4),
        g.normal()).out(FLOAT));
    add("where_np on rows", g -> g.op("where_np", g.bools(5), g.normal(5, 2), g.normal(5, 2)).out(FLOAT));
    add("where_np true", g -> g.op("where_np", g.bools(3, 4)).outs(INT64, INT64));
    add("choose", g -> g.op("choose", g.normal(3, 4)).iargs(3).targs(0.2).outs(FLOAT, INT64));
    add("choose by a scalar", g -> g.op("choose", g.normal(9), g.uniform(-0.1, 0.1)).iargs(2).outs(FLOAT,
        INT64));
    add("choose after a scalar", g -> g.op("choose", g.uniform(-0.1, 0.1), g.normal(9)).iargs(2).outs(FLOAT,
        INT64));
    add("choose by an array", g -> g.op("choose", g.normal(12), g.normal(12)).iargs(5).outs(FLOAT, INT64));
    add("check_numerics", g -> new CheckNumerics(g.sd, g.normal(2, 3),
        g.sd.constant(Nd4j.scalar("bad"))).outputVariable());
  }
}
