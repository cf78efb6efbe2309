import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.TreeMap;
import java.util.stream.Stream;

/**
 * Damages class files at random, and defines and links each result. None is initialized, so no damaged code runs.
 * Arguments: a folder of classes, a seed, and a count; or a count of seconds followed by "s", to print only totals.
 */
public class Mutations {
    static final class Definer extends ClassLoader {
        Class<?> define(byte[] bytes) { return defineClass(null, bytes, 0, bytes.length); }
    }

    public static void main(String[] args) throws IOException {
        List<byte[]> corpus = new ArrayList<>();
        try (Stream<Path> files = Files.walk(Path.of(args[0]))) {
            for (Path file : files.filter(file -> file.toString().endsWith(".class")).sorted().toList()) {
                corpus.add(Files.readAllBytes(file));
            }
        }
        SplittableRandom random = new SplittableRandom(Long.parseLong(args[1]));
        boolean timed = args[2].endsWith("s");
        long limit = Long.parseLong(args[2].replace("s", "")), start = System.nanoTime();
        TreeMap<String, Long> totals = new TreeMap<>();
        for (long i = 0; (timed ? (System.nanoTime() - start) / 1_000_000_000 : i) < limit; i++) {
            String outcome = outcome(mutate(corpus.get(random.nextInt(corpus.size())), random));
            totals.merge(outcome, 1L, Long::sum);
            if (!timed) System.out.println(i + " " + outcome);
        }
        System.out.println(totals);
        if (timed) {
            String peak = Files.readAllLines(Path.of("/proc/self/status")).stream().filter(line -> line.startsWith("VmHWM")).findFirst().get();
            long megabytes = Long.parseLong(peak.replaceAll("\\D", "")) >> 10;
            System.out.println("peak memory " + megabytes + " MB");
            if (megabytes > 1024) System.exit(1);
        }
    }

    static byte[] mutate(byte[] original, SplittableRandom random) {
        byte[] bytes = original.clone();
        // Old versions are verified by inference, and may have subroutines.
        if (random.nextInt(4) == 0) bytes[7] = (byte) (46 + random.nextInt(5));
        for (int changes = 1 + random.nextInt(random.nextBoolean() ? 1 : 4); changes > 0; changes--) {
            // Code lies towards the end.
            int at = random.nextBoolean() ? random.nextInt(bytes.length) : bytes.length - 1 - random.nextInt(1 + bytes.length / 2);
            switch (random.nextInt(40)) {
                case 0 -> bytes = Arrays.copyOf(bytes, at + 1);
                case 1, 2 -> bytes[at] = (byte) (168 + random.nextInt(2));
                case 3, 4, 5, 6 -> bytes[at] = (byte) (random.nextBoolean() ? 0 : -1);
                case 7, 8, 9, 10, 11, 12, 13, 14 -> bytes[at] += (byte) (random.nextInt(7) - 3);
                case 15, 16, 17, 18, 19, 20 -> bytes[at] ^= (byte) (1 << random.nextInt(8));
                case 21, 22, 23, 24, 25, 26 -> bytes[at] = bytes[random.nextInt(bytes.length)];
                default -> bytes[at] = (byte) random.nextInt(256);
            }
        }
        return bytes;
    }

    static String outcome(byte[] bytes) {
        try {
            new Definer().define(bytes).getFields();
            return "linked";
        } catch (LinkageError | SecurityException e) {
            return e.getClass().getSimpleName() + (Boolean.getBoolean("messages") ? " " + e.getMessage().lines().findFirst() : "");
        }
    }
}
