package oracle;

import java.util.Arrays;
import java.util.function.Function;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.factory.Nd4j;

/** What the families of elementwise ops share: chosen values, in several types. */
public abstract class ElementwiseFamily extends Family {
  protected static final double NAN = Double.NaN;
  protected static final double INF = Double.POSITIVE_INFINITY;
  protected static final DataType[] FLOATS = {DataType.FLOAT, DataType.DOUBLE};
  protected static final DataType[] INTEGERS = {DataType.INT32, DataType.INT64};
  protected static final DataType[] NUMBERS = {DataType.FLOAT, DataType.DOUBLE, DataType.INT32};

  protected static SDVariable of(Sample g, DataType type, double... values) {
    return g.fed(Nd4j.createFromArray(values).castTo(type));
  }

  protected static SDVariable[] each(DataType[] types, Function<DataType, SDVariable> build) {
    return Arrays.stream(types).map(build).toArray(SDVariable[]::new);
  }

  protected static SDVariable[] all(SDVariable... results) {
    return results;
  }
}
