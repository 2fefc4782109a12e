package oracle;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Function;

/** Cases that are recorded into one fixture file. A subclass adds its own in its constructor. */
public abstract class Family {
  final Map<String, Function<Sample, Object>> cases = new LinkedHashMap<>();

  /** The function builds a graph, and returns the SDVariable, or the array of them, to record. */
  protected final void add(String name, Function<Sample, Object> build) {
    if (cases.put(name, build) != null) {
      throw new IllegalArgumentException("two cases are named " + name);
    }
  }
}
