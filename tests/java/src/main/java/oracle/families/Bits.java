package oracle.families;

import static org.nd4j.linalg.api.buffer.DataType.*;

import oracle.ElementwiseFamily;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.linalg.api.buffer.DataType;

/** Bitwise ops and casts. */
public final class Bits extends ElementwiseFamily {
  private static final DataType[] WHOLE = {INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64};
  private static final DataType[] PLAIN = {BOOL, INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64,
      FLOAT, DOUBLE};

  public Bits() {
    for (DataType type : WHOLE) {
      int width = 8 * type.width();
      int low = type.isSigned() ? -100 : 0;
      add("logic on " + type, g -> {
        SDVariable x = g.integers(type, low, 100, 2, 4), y = g.integers(type, low, 100, 4);
        return all(g.sd.bitwise().and(x, y), g.sd.bitwise().or(x, y), g.sd.bitwise().xor(x, y),
            g.op("toggle_bits", x).out());
      });
      add("shifts of " + type, g -> {
        SDVariable x = g.integers(type, low, 100, 4, 1),
            count = of(g, type, 0, 1, 3, width - 1, width, width + 2);
        return all(g.sd.bitwise().leftShift(x, count), g.sd.bitwise().rightShift(x, count),
            g.sd.bitwise().leftShiftCyclic(x, count), g.sd.bitwise().rightShiftCyclic(x, count));
      });
      add("Hamming distance of " + type, g -> g.sd.bitwise().bitsHammingDistance(g.integers(type, low, 100, 2,
          4), g.integers(type, low, 100, 2, 4)));
    }
    add("compare_and_bitpack", g -> g.op("compare_and_bitpack", g.normal(2, 16),
        g.uniform(-0.5, 0.5)).out(UINT8));
    add("compare_and_bitpack of integers", g ->
        g.op("compare_and_bitpack", g.integers(INT32, 0, 5, 24), g.integers(INT32, 2, 3)).out(UINT8));
    add("compare_and_bitpack of booleans", g ->
        g.op("compare_and_bitpack", g.bools(3, 8), g.bools()).out(UINT8));
    casts();
  }

  private void casts() {
    add("cast floats", g -> each(PLAIN, of(g, FLOAT, 0, 0.5, 1.9, 100.7)::castTo));
    add("cast negative floats", g -> each(new DataType[] {BOOL, INT8, INT32, INT64},
        of(g, DOUBLE, -0.5, -1.9, -100.7)::castTo));
    add("cast negative floats to unsigned", g ->
        each(new DataType[] {UINT8, UINT16, UINT32, UINT64}, of(g, DOUBLE, -0.5, -1.9, -100.7)::castTo));
    add("cast large floats", g -> each(new DataType[] {INT8, UINT8, INT16, UINT16, INT32, INT64, UINT64},
        of(g, FLOAT, 300, 70000, 3e9, -3e9, 1e20, NAN, INF)::castTo));
    add("cast large floats to uint32", g -> of(g, FLOAT, 3e9, 70000).castTo(UINT32));
    add("cast integers", g -> each(PLAIN, of(g, INT64, 0, -1, 300, 70000, 5e9)::castTo));
    add("cast booleans", g -> each(PLAIN, g.bools(6)::castTo));
    add("cast to halves", g -> each(new DataType[] {HALF, BFLOAT16}, g.normal(6)::castTo));
    add("cast an empty array", g -> g.normal(0, 2).castTo(INT32));
    String[] names = {"double", "float16", "float32", "int32", "int64"};
    DataType[] types = {DOUBLE, HALF, FLOAT, INT32, INT64};
    for (int i = 0; i < names.length; i++) {
      String name = "to_" + names[i];
      DataType type = types[i];
      add(name, g -> g.op(name, g.uniform(0, 50, 2, 3)).out(type));
    }
    add("bitcast", g -> g.op("bitcast", g.normal(2, 3)).iargs(INT32.toInt()).out(INT32));
    add("bitcast to narrower", g -> g.op("bitcast", g.normal(2, 3)).iargs(UINT8.toInt()).out(UINT8));
    add("bitcast to wider", g -> g.op("bitcast",
        g.integers(INT16, -99, 99, 3, 4)).iargs(INT64.toInt()).out(INT64));
    for (DataType type : new DataType[] {BOOL, INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64, HALF,
        BFLOAT16, FLOAT, DOUBLE}) {
      add("limits of " + type, g -> all(g.sd.minMax(type.toInt(), 0), g.sd.minMax(type.toInt(), 1)));
    }
  }
}
