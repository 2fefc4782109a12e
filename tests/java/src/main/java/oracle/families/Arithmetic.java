package oracle.families;

import static org.nd4j.linalg.api.buffer.DataType.*;

import java.util.Set;
import java.util.function.BiFunction;
import oracle.ByNumber;
import oracle.ElementwiseFamily;
import oracle.Sample;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.impl.transforms.pairwise.arithmetic.TruncateDivOp;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.indexing.conditions.Conditions;

/** Functions of two or more arrays. No divisor truncates to 0, which would crash the library. */
public final class Arithmetic extends ElementwiseFamily {
  private static final double[] LEFT = {-7.25, -5, -3, 1.5, 2, 3, 5, 7.5, 6, -6, 9.75, -2};
  private static final double[] RIGHT = {2, -2, 2, 3.25, 2, -3, 2, -2.5, 4, 3, -1.5, 5};

  private interface Binary {
    SDVariable apply(Sample g, SDVariable x, SDVariable y);
  }

  public Arithmetic() {
    scalarOps();
    numbered();
    customOps();
    types();
    merges();
    special();
  }

  private void binary(String name, DataType[] types, Binary op) {
    add(name, g -> each(types, type -> op.apply(g, of(g, type, LEFT), of(g, type, RIGHT))));
  }

  private void scalar(String name, DataType[] types, BiFunction<Sample, SDVariable, SDVariable> op) {
    add(name, g -> each(types, type -> op.apply(g, of(g, type, LEFT))));
  }

  private void scalarOps() {
    scalar("add a number", NUMBERS, (g, x) -> x.add(2.5));
    scalar("sub a number", NUMBERS, (g, x) -> x.sub(2.5));
    scalar("mul by a number", NUMBERS, (g, x) -> x.mul(2.5));
    scalar("div by a number", NUMBERS, (g, x) -> x.div(2.5));
    scalar("rdiv a number", NUMBERS, (g, x) -> x.rdiv(12.5));
    scalar("rsub a number", NUMBERS, (g, x) -> x.rsub(2.5));
    scalar("scalarMax", NUMBERS, (g, x) -> g.sd.scalarMax(x, 2.5));
    scalar("scalarMin", NUMBERS, (g, x) -> g.sd.scalarMin(x, 2.5));
    scalar("scalarSet", NUMBERS, (g, x) -> g.sd.scalarSet(x, 2.5));
    scalar("scalarFloorMod", NUMBERS, (g, x) -> g.sd.scalarFloorMod(x, 2.5));
    scalar("pow of a number", FLOATS, (g, x) -> g.sd.math().pow(x, 2.5));
    scalar("pow of a number, on integers", INTEGERS, (g, x) -> g.sd.math().pow(x, 3));
    scalar("log to a base", FLOATS, (g, x) -> g.sd.math().log(x, 2.5));
    scalar("step", NUMBERS, (g, x) -> g.sd.math().step(x, 2));
    scalar("relu", NUMBERS, (g, x) -> g.sd.nn().relu(x, 2.5));
    scalar("relu6", NUMBERS, (g, x) -> g.sd.nn().relu6(x, 2.5));
    scalar("leakyRelu", NUMBERS, (g, x) -> g.sd.nn().leakyRelu(x, 2.5));
    scalar("leakyReluDerivative", FLOATS, (g, x) -> g.sd.nn().leakyReluDerivative(x, 0.3));
    add("scalar ops on NaN", g -> {
      SDVariable x = of(g, FLOAT, NAN, 1, -INF, INF);
      return all(g.sd.scalarMax(x, 0), g.sd.scalarMin(x, 0), g.sd.nn().relu(x, 0), g.sd.nn().relu6(x, 0),
          g.sd.nn().leakyRelu(x, 0.1), ByNumber.scalar(37, x, 4), ByNumber.scalar(36, x, 4),
          ByNumber.scalar(42, x, 4));
    });
  }

  private void numbered() {
    for (int number : new int[] {7, 8, 15, 16, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 32, 34, 42,
        43, 44, 45, 46, 49}) {
      DataType[] types = Set.of(7, 8).contains(number) ? FLOATS : NUMBERS;
      scalar("scalar " + number, types, (g, x) -> ByNumber.scalar(number, x, number == 17 ? 2 : 3.25));
    }
    scalar("scalar 33", NUMBERS, (g, x) -> ByNumber.scalar(33, x, 3, 2, 0, 0, 3));
    for (int number : new int[] {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24,
        27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38}) {
      DataType[] types = Set.of(32, 33).contains(number) ? FLOATS : NUMBERS;
      binary("pairwise " + number, types, (g, x, y) -> ByNumber.pairwise(number, x, y));
    }
    binary("pairwise 10", NUMBERS, (g, x, y) -> ByNumber.pairwise(10, x, y, 2.5));
    binary("pairwise 12", NUMBERS, (g, x, y) -> ByNumber.pairwise(12, x, y, 2, 0, 0, 3));
    binary("pairwise 25", FLOATS, (g, x, y) -> ByNumber.pairwise(25, x, y, 0.4));
    binary("pairwise 26", FLOATS, (g, x, y) -> ByNumber.pairwise(26, x, y, 0.4, 5));
    binary("replaceWhere", NUMBERS, (g, x, y) -> g.sd.replaceWhere(x, y, Conditions.absGreaterThan(4)));
    add("pairwise on other shapes", g -> ByNumber.pairwise(6, g.normal(2, 3), g.normal(3, 2)));
    for (int number : new int[] {0, 1, 2, 3, 4, 5, 6, 7, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 26, 27,
        28, 29, 30, 31, 34}) {
      add("broadcast " + number, g -> ByNumber.broadcast(number, g.uniform(1, 9, 2, 3, 3),
          of(g, FLOAT, -2.5, 4, 1.5), 1));
    }
    add("broadcast along two axes", g -> ByNumber.broadcast(1, g.normal(2, 3, 4), g.normal(2, 4), 0, 2));
  }

  private void customOps() {
    binary("add", NUMBERS, (g, x, y) -> x.add(y));
    binary("sub", NUMBERS, (g, x, y) -> x.sub(y));
    binary("mul", NUMBERS, (g, x, y) -> x.mul(y));
    binary("div", NUMBERS, (g, x, y) -> x.div(y));
    binary("rdiv", FLOATS, (g, x, y) -> x.rdiv(y));
    binary("rsub", NUMBERS, (g, x, y) -> x.rsub(y));
    binary("max", NUMBERS, (g, x, y) -> g.sd.math().max(x, y));
    binary("min", NUMBERS, (g, x, y) -> g.sd.math().min(x, y));
    binary("mod", NUMBERS, (g, x, y) -> g.sd.math().mod(x, y));
    binary("floorDiv", NUMBERS, (g, x, y) -> g.sd.math().floorDiv(x, y));
    binary("floorMod", NUMBERS, (g, x, y) -> g.sd.math().floorMod(x, y));
    binary("squaredDifference", NUMBERS, (g, x, y) -> g.sd.math().squaredDifference(x, y));
    binary("pow", FLOATS, (g, x, y) -> g.sd.math().pow(x, y));
    binary("pow of integers", INTEGERS, (g, x, y) -> g.sd.math().pow(x, y));
    binary("atan2", FLOATS, (g, x, y) -> g.sd.math().atan2(x, y));
    binary("truncatediv", NUMBERS, (g, x, y) -> new TruncateDivOp(g.sd, x, y).outputVariable());
    binary("reversemod", NUMBERS, (g, x, y) -> g.op("reversemod", x, y).out());
    binary("realdiv", FLOATS, (g, x, y) -> g.op("realdiv", x, y).out());
    binary("axpy", FLOATS, (g, x, y) -> g.op("axpy", x, y).targs(0.3).out());
    binary("axpy with an input", FLOATS, (g, x, y) -> g.op("axpy", x, y, g.normal(x.dataType())).out());
    add("divide_no_nan", g -> g.op("divide_no_nan", g.normal(2, 3), of(g, FLOAT, 0, 2, NAN)).out());
    add("assign", g -> g.sd.assign(g.normal(2, 3).neg(), g.normal(2, 3).neg()));
    add("assign a row", g -> g.sd.assign(g.normal(2, 3).neg(), g.normal(3).neg()));
    add("assign an integer", g -> g.sd.assign(g.normal(2, 3).neg(), g.integers(INT32, 0, 9).neg()));
    add("max and min of NaN", g -> {
      SDVariable x = of(g, FLOAT, NAN, 1, NAN), y = of(g, FLOAT, 1, NAN, NAN);
      return all(g.sd.math().max(x, y), g.sd.math().min(x, y));
    });
    for (String name : "subtract divide reversesubtract reversedivide floormod floordiv mod Pow tf_atan2 maximum".split(" ")) {
      add(name + " broadcasts", g -> all(g.op(name, g.uniform(1, 5, 2, 1, 3), g.uniform(1, 5, 4, 1)).out(),
          g.op(name, g.uniform(1, 5), g.uniform(1, 5, 3)).out(),
          g.op(name, g.uniform(1, 5, 3), g.uniform(1, 5)).out(),
          g.op(name, g.uniform(1, 5), g.uniform(1, 5)).out()));
    }
  }

  private void types() {
    for (DataType type : new DataType[] {HALF, BFLOAT16, INT8, UINT8, INT16, UINT16, UINT32, INT64, UINT64}) {
      add("arithmetic on " + type, g -> {
        SDVariable x = g.integers(type, 1, 100, 6), y = g.integers(type, 1, 100, 6);
        return all(x.sub(y), x.mul(y), x.div(y), g.sd.math().floorMod(x, y), x.add(3), g.sd.math().max(x, y));
      });
    }
    DataType[][] pairs = {{FLOAT, INT32}, {FLOAT, DOUBLE}, {DOUBLE, FLOAT}, {INT32, INT64}, {INT64, INT32}};
    for (DataType[] pair : pairs) {
      add(pair[0] + " with " + pair[1], g -> {
        SDVariable x = of(g, pair[0], LEFT), y = of(g, pair[1], RIGHT);
        return all(x.add(y), x.mul(y), x.div(y));
      });
    }
    add("large integers", g -> {
      SDVariable x = g.fed(Nd4j.createFromArray(9007199254740993L, -5000000001L, 16777217L)),
          y = of(g, INT64, 2, 7, 1);
      return all(x.div(y), g.sd.math().floorDiv(x, y), g.sd.math().floorMod(x, y), g.sd.math().mod(x, y),
          g.sd.scalarFloorMod(x, 10), ByNumber.pairwise(14, x, y), g.sd.math().floor(x), g.sd.math().round(x),
          g.sd.math().abs(x), g.sd.math().squaredDifference(x, y));
    });
    add("large powers", g -> all(g.sd.math().pow(of(g, INT64, 7, 3, 10), of(g, INT64, 11, 20, 9)),
        g.sd.math().pow(of(g, INT32, 7, 3, 10), of(g, INT32, 11, 17, 9))));
    add("floats over zero", g -> {
      SDVariable x = of(g, FLOAT, 1, -1, 0, INF, 3), y = of(g, FLOAT, 0, 0, 0, 2, INF);
      return all(x.div(y), g.sd.math().floorDiv(x, y), g.sd.math().floorMod(x, y), g.sd.math().mod(x, y),
          g.sd.math().pow(x, y), ByNumber.pairwise(14, x, y), ByNumber.pairwise(22, x, y),
          ByNumber.pairwise(24, x, y));
    });
    add("booleans", g -> all(g.op("add", g.bools(8), g.bools(8)).out(),
        g.op("multiply", g.bools(8), g.bools(8)).out()));
    add("a float times a boolean", g -> g.op("multiply", g.normal(8), g.bools(8)).out());
    add("empties", g -> all(g.normal(0, 3).add(g.normal(3)), g.normal(2, 1).mul(g.normal(0)),
        g.normal(0, 3).add(2)));
  }

  private void merges() {
    binary("mergeAdd", NUMBERS, (g, x, y) -> g.sd.math().mergeAdd(x, y, x.neg().mul(2)));
    binary("mergeAvg", FLOATS, (g, x, y) -> g.sd.math().mergeAvg(x, y, x.neg().mul(2)));
    binary("mergeMax", NUMBERS, (g, x, y) -> g.sd.math().mergeMax(x, y, x.neg()));
    binary("mergeMaxIndex", NUMBERS, (g, x, y) -> g.sd.math().mergeMaxIndex(x, y, x.neg()));
    binary("mergeMaxIndex as int64", FLOATS, (g, x, y) ->
        g.sd.math().mergeMaxIndex(new SDVariable[] {x, y}, INT64));
    add("mergeAdd of one", g -> g.sd.math().mergeAdd(g.normal(2, 3)));
    add("mergeMax of NaN", g -> g.sd.math().mergeMax(of(g, FLOAT, NAN, 1, NAN, -INF),
        of(g, FLOAT, 1, NAN, NAN, -INF)));
  }

  private void special() {
    for (String name : new String[] {"igamma", "igammac"}) {
      add(name, g -> g.op(name, g.uniform(0.5, 4, 2, 4), g.uniform(0.1, 2, 4)).out());
      add(name + " edges", g -> g.op(name, of(g, DOUBLE, 0, -1, 2, 2, 2, 2, 20, 0.5, 3),
          of(g, DOUBLE, 1, 1, 0, -1, 1, 10, 20, 5, 4)).out());
    }
    add("legacy igamma", g -> {
      SDVariable x = g.uniform(0.5, 4, 2, 4), y = g.uniform(0.1, 2, 2, 4), row = g.uniform(0.1, 2, 4);
      return all(ByNumber.scalar(47, x, 1.5), ByNumber.scalar(48, x, 1.5), ByNumber.pairwise(39, x, y),
          ByNumber.pairwise(40, x, y), ByNumber.broadcast(32, x, row, 1), ByNumber.broadcast(33, x, row, 1));
    });
    add("lgamma", g -> each(FLOATS, type -> g.op("lgamma",
        of(g, type, 0.01, 0.5, 1, 2.5, 11, 40, 0, -1.5, -0.5)).out()));
    add("digamma", g -> each(FLOATS, type -> g.op("digamma",
        of(g, type, 0.01, 0.5, 1, 2.7, 11, 40, 0, -2, -1.3)).out()));
    add("polygamma", g -> each(FLOATS, type ->
        g.op("polygamma", of(g, type, 0, 1, 2, 3, 1.5), of(g, type, 0.7, 0.5, 2.5, 9, 1)).out()));
    add("zeta", g -> each(FLOATS, type -> g.op("zeta", of(g, type, 1.5, 2, 7.5),
        of(g, type, 0.7, 1, 2.5)).out()));
    add("betainc", g -> each(FLOATS, type -> g.op("betainc", of(g, type, 0.5, 2, 7.5, 1, 3),
        of(g, type, 0.7, 1, 2.5, 2, 3), of(g, type, 0.1, 0.5, 0.9, 0, 1)).out()));
  }
}
