package oracle.families;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.nd4j.linalg.api.buffer.DataType.*;

import java.util.List;
import oracle.Family;
import oracle.Sample;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.linalg.factory.Nd4j;

public final class Strings extends Family {
  // ND4J keeps the low byte of each char, so UTF-8 gets in only as one char a byte.
  private static final String UTF8_BYTES =
      new String("na\u00efve \u65e5\u672c \ud83d\ude00".getBytes(UTF_8), ISO_8859_1);

  public Strings() {
    add("fed", g -> g.sd.identity(text(g, "one", "", "three")));
    add("fed scalar", g -> g.sd.identity(g.fed(Nd4j.scalar("alone"))));
    add("fed matrix", g -> g.sd.identity(g.fed(Nd4j.create(List.of("a", "bb", "ccc", "d"), 2, 2))));
    add("fed non-ASCII", g -> g.sd.identity(text(g, UTF8_BYTES, "plain")));
    add("fed Latin-1", g -> g.sd.identity(text(g, "na\u00efve")));
    add("stored non-ASCII", g -> g.sd.identity(g.sd.constant(Nd4j.create(UTF8_BYTES, "plain"))));
    add("stored", g -> g.sd.identity(g.sd.constant(Nd4j.create("one", "two"))));
    add("shape", g -> g.sd.shape(text(g, "a", "b", "c")));
    add("size", g -> g.sd.size(text(g, "a", "b", "c")));
    add("sparse_to_dense", g ->
        g.sd.sparseToDense(g.fed(Nd4j.createFromArray(0L, 1L, 1L, 2L)), g.ints(2, 3),
            g.integers(INT64, 1, 9, 2)));
    add("sparse_to_dense default", g ->
        g.sd.sparseToDense(g.fed(Nd4j.createFromArray(0L, 1L, 1L, 2L)), g.ints(2, 3),
            g.integers(INT64, 1, 9, 2), g.sd.constant(-1L)));
    add("sparse_to_dense floats", g ->
        g.op("compat_sparse_to_dense", g.fed(Nd4j.createFromArray(0L, 1L, 1L, 2L).reshape(2, 2)),
            g.ints(2, 3), g.normal(2), g.normal()).out(FLOAT));
    // Only the coordinates: Java cannot write out strings that native code made.
    add("split", g ->
        g.op("compat_string_split", text(g, "first string", "second", "a b c"),
            g.sd.constant(Nd4j.scalar(" "))).outs(INT64, UTF8)[0]);
  }

  private static SDVariable text(Sample g, String... values) {
    return g.fed(Nd4j.create(values));
  }
}
