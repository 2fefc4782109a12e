package benchmark;

import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.Map;
import java.util.StringJoiner;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/**
 * SameDiff's side of benchmarks/samediff.py. It works in the folder that it is given, and answers
 * each line with one line. The first line that it prints describes it.
 *
 * <p>`load NETWORK SIZE...` builds a graph and saves it as graph.fb, draws an input of that shape,
 * and writes it and the answer as big-endian floats to the files `in` and `out`. It prints the
 * answer's shape. `time SECONDS` makes calls for that long, and prints the nanoseconds of each.
 */
public final class Peer {
  private final File folder;
  private SameDiff sd;
  private Map<String, INDArray> feeds;

  private Peer(File folder) {
    this.folder = folder;
  }

  public static void main(String[] arguments) throws IOException {
    PrintStream replies = System.out;
    System.setOut(System.err);
    Nd4j.getRandom().setSeed(0);
    Nd4j.getEnvironment().setMaxThreads(1);
    Nd4j.getEnvironment().setMaxMasterThreads(1);
    replies.printf("nd4j-native %s with %s, Java %s%n", version(), Nd4j.factory().blas().getBlasVendor(),
        System.getProperty("java.version"));

    Peer peer = new Peer(new File(arguments[0]));
    BufferedReader commands = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = commands.readLine()) != null; ) {
      String[] words = line.split(" ");
      replies.println(words[0].equals("load") ? peer.load(words) : peer.time(Double.parseDouble(words[1])));
    }
  }

  private static String version() {
    String jar = Nd4j.class.getProtectionDomain().getCodeSource().getLocation().getPath();
    return new File(jar).getParentFile().getName();
  }

  private String load(String[] words) throws IOException {
    // SameDiff runs the graph that it saved, not the file: 1.0.0-M2.1 cannot load an lstmLayer.
    sd = Networks.named(words[1]);
    sd.asFlatFile(new File(folder, "graph.fb"));
    long[] shape = Arrays.stream(words).skip(2).mapToLong(Long::parseLong).toArray();
    feeds = Map.of("in", shape.length == 0 ? Nd4j.scalar(0.5f) : Nd4j.rand(DataType.FLOAT, shape));
    write("in", feeds.get("in"));
    INDArray answer = run();
    write("out", answer);
    StringJoiner sizes = new StringJoiner(" ");
    for (long size : answer.shape()) {
      sizes.add(Long.toString(size));
    }
    return sizes.toString();
  }

  private String time(double seconds) {
    StringJoiner times = new StringJoiner(" ");
    long stop = System.nanoTime() + (long) (seconds * 1e9);
    do {
      long start = System.nanoTime();
      run();
      times.add(Long.toString(System.nanoTime() - start));
    } while (System.nanoTime() < stop);
    return times.toString();
  }

  private INDArray run() {
    return sd.output(feeds, "out").get("out");
  }

  private void write(String name, INDArray array) throws IOException {
    float[] values = array.dup('c').data().asFloat();
    ByteBuffer bytes = ByteBuffer.allocate(Float.BYTES * values.length);
    bytes.asFloatBuffer().put(values);
    Files.write(new File(folder, name).toPath(), bytes.array());
  }
}
