// Words SECONDS: formats, matches, sorts and compresses.
import java.util.ArrayList;
import java.util.regex.Pattern;
import java.util.zip.Deflater;

public class Words {
    static final Pattern WORD = Pattern.compile("[0-9]+-[a-f0-9]+");

    static int round() {
        var words = new ArrayList<String>();
        for (int i = 0; i < 2000; i++)
            words.add(String.format("%d-%x", i % 100, i * 7919));
        words.removeIf(word -> !WORD.matcher(word).matches());
        words.sort(null);
        var deflater = new Deflater();
        deflater.setInput(String.join(" ", words).getBytes());
        deflater.finish();
        int size = deflater.deflate(new byte[65536]);
        deflater.end();
        return size;
    }

    public static void main(String[] arguments) {
        long limit = (long) (Double.parseDouble(arguments[0]) * 1000);
        while (ProcessHandle.current().info().totalCpuDuration().get().toMillis() < limit)
            round();
    }
}
