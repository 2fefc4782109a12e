package oracle;

import com.google.flatbuffers.FlatBufferBuilder;
import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.zip.GZIPOutputStream;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.linalg.api.ndarray.INDArray;

/**
 * Runs a family's graphs on SameDiff, and writes them with their inputs and its answers.
 *
 * <p>The file is gzipped. A case is its name, a byte that says whether it is random, the FlatGraph,
 * the inputs and the outputs. Each of the last two is a count, then names and FlatArrays. Names and
 * buffers follow their length. Counts and lengths are big-endian int32.
 */
public final class Recorder {
  public static void main(String[] arguments) throws Exception {
    Class<?> type = Class.forName("oracle.families." + arguments[0]);
    Family family = (Family) type.getDeclaredConstructor().newInstance();
    int failures = 0;
    try (OutputStream file = new GZIPOutputStream(Files.newOutputStream(Path.of(arguments[1])))) {
      for (var entry : family.cases.entrySet()) {
        // Printed first, because a bad argument can crash the native library.
        System.out.print("\r\033[K" + entry.getKey());
        try {
          file.write(record(entry.getKey(), entry.getValue()));
        } catch (RuntimeException | AssertionError error) {
          Throwable cause = error;
          while (cause.getCause() != null) {
            cause = cause.getCause();
          }
          System.out.println(" FAILED: " + cause);
          failures++;
        }
      }
    }
    System.out.printf("\r\033[K%s: %d cases, %d failed%n", arguments[0], family.cases.size(), failures);
    System.exit(failures == 0 ? 0 : 1);
  }

  private static byte[] record(String name, Function<Sample, Object> build) throws IOException {
    Sample sample = new Sample(name);
    Object built = build.apply(sample);
    SDVariable[] results = built instanceof SDVariable one ? new SDVariable[] {one} : (SDVariable[]) built;
    List<String> wanted = Arrays.stream(results).map(SDVariable::name).toList();

    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    DataOutputStream out = new DataOutputStream(bytes);
    writeBlob(out, name.getBytes());
    out.writeBoolean(sample.isRandom);
    // The graph and its inputs are written before the run: some ops overwrite their operands.
    ByteBuffer graph = sample.sd.asFlatBuffers(false);
    byte[] graphBytes = new byte[graph.remaining()];
    graph.get(graphBytes);
    writeBlob(out, graphBytes);
    writeArrays(out, sample.feeds);
    Map<String, INDArray> answers = sample.sd.output(sample.feeds, wanted);
    Map<String, INDArray> ordered = new LinkedHashMap<>();
    wanted.forEach(output -> ordered.put(output, answers.get(output)));
    writeArrays(out, ordered);
    return bytes.toByteArray();
  }

  private static void writeArrays(DataOutputStream out, Map<String, INDArray> arrays) throws IOException {
    out.writeInt(arrays.size());
    for (var entry : arrays.entrySet()) {
      writeBlob(out, entry.getKey().getBytes());
      FlatBufferBuilder builder = new FlatBufferBuilder();
      builder.finish(entry.getValue().toFlatArray(builder));
      writeBlob(out, builder.sizedByteArray());
    }
  }

  private static void writeBlob(DataOutputStream out, byte[] blob) throws IOException {
    out.writeInt(blob.length);
    out.write(blob);
  }
}
