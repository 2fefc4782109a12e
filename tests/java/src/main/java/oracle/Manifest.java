package oracle;

import java.io.IOException;
import java.io.ObjectOutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.Map;
import org.nd4j.common.primitives.Pair;

/** Writes an SDNB manifest with Java's own serialisation, from the classes that SameDiff uses. */
public final class Manifest {
  public static void main(String[] arguments) throws IOException {
    Map<String, Pair<Long, Long>> manifest = new LinkedHashMap<>();
    manifest.put("w", Pair.of(4096L, 24L));
    manifest.put("b", Pair.of(4120L, 8L));
    // Java caches small Longs, so the second 8 is written as a reference to the first.
    manifest.put("\u00e9\0\ud83d\ude00", Pair.of(4128L, 8L));
    try (var out = new ObjectOutputStream(Files.newOutputStream(Path.of(arguments[0])))) {
      out.writeObject(manifest);
    }
  }
}
