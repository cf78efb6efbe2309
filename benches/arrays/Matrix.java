import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Pattern;

/** Runs the benchmarks beside it in each configuration, on HotSpot and on Vela. {@code scripts/array-matrix} starts it. */
public class Matrix {
    record Choice(String name, String... options) {}

    record Configuration(Choice collector, Choice references, Choice layoutCheck) {
        List<String> options() {
            List<String> all = new ArrayList<>();
            for (Choice choice : List.of(collector, references, layoutCheck)) all.addAll(List.of(choice.options));
            return all;
        }

        /** HotSpot's Z has only wide references, and would quietly use those. */
        boolean isOnHotSpot() {
            return !collector.name.equals("z") || references.name.equals("wide");
        }

        @Override
        public String toString() {
            return collector.name + " " + references.name + " " + layoutCheck.name;
        }
    }

    /** Nanoseconds; HotSpot's are NaN where it lacks the configuration. */
    record Row(Configuration configuration, double hotspot, double vela) {}

    static final List<Choice> COLLECTORS = List.of(
            new Choice("epsilon", "-XX:+UnlockExperimentalVMOptions", "-XX:+UseEpsilonGC"),
            new Choice("parallel", "-XX:+UseParallelGC"),
            new Choice("g1", "-XX:+UseG1GC"),
            new Choice("z", "-XX:+UseZGC"));
    static final List<Choice> REFERENCES = List.of(
            new Choice("unshifted", "-Xmx1g"),
            new Choice("shifted", "-Xmx8g"),
            new Choice("wide", "-Xmx8g", "-XX:-UseCompressedOops"));
    static final Choice UNCHECKED = new Choice("off");
    static final Choice CHECKED = new Choice("on", "--enable-preview", "-Darrays.flat=true");

    public static void main(String[] args) throws IOException, InterruptedException {
        Path out = Path.of(args[0]);
        String vela = args[1], hotspot = Path.of(System.getProperty("java.home"), "bin", "java").toString();
        String classPath = args[2], benchmarks = args[4];
        Pattern wanted = Pattern.compile(args[3]);
        boolean hasValues = Files.exists(out.resolve("classes/arrays/Flat.class"));
        if (!hasValues) System.out.println("This JDK has no value classes, so the layout check is never on.");

        List<Configuration> configurations = new ArrayList<>();
        for (Choice collector : COLLECTORS) {
            for (Choice references : REFERENCES) {
                for (Choice check : hasValues ? List.of(UNCHECKED, CHECKED) : List.of(UNCHECKED)) {
                    configurations.add(new Configuration(collector, references, check));
                }
            }
        }
        configurations.removeIf(configuration -> !wanted.matcher(configuration.toString()).find());
        if (configurations.isEmpty()) fail("no configuration matches " + wanted);

        Map<String, List<Row>> rows = new LinkedHashMap<>();
        long start = System.nanoTime();
        for (int done = 0; done < configurations.size(); done++) {
            Configuration configuration = configurations.get(done);
            long left = done == 0 ? 0 : (System.nanoTime() - start) / done * (configurations.size() - done) / 1_000_000_000;
            System.out.printf("[%d/%d] %s%s%n", done + 1, configurations.size(), configuration, done == 0 ? "" : ", about " + left + " s left");
            Map<String, Double> theirs =
                    configuration.isOnHotSpot() ? measure(out, "hotspot", hotspot, classPath, configuration, benchmarks) : Map.of();
            measure(out, "vela", vela, classPath, configuration, benchmarks).forEach((name, time) -> rows
                    .computeIfAbsent(name, key -> new ArrayList<>())
                    .add(new Row(configuration, theirs.getOrDefault(name, Double.NaN), time)));
        }
        Files.writeString(out.resolve("matrix.md"), table(rows));
        Files.writeString(out.resolve("matrix.svg"), chart(rows));
        System.out.println(table(rows) + "\nWritten to " + out.resolve("matrix.md") + " and " + out.resolve("matrix.svg"));
    }

    /** JMH itself runs on the VM that it measures. */
    static Map<String, Double> measure(Path out, String vm, String launcher, String classPath, Configuration configuration, String benchmarks)
            throws IOException, InterruptedException {
        String label = vm + "-" + configuration.toString().replace(' ', '-');
        Path log = out.resolve(label + ".log"), scores = out.resolve(label + ".csv");
        List<String> command = new ArrayList<>(List.of(launcher, "-cp", classPath, "org.openjdk.jmh.Main", benchmarks));
        command.addAll(List.of("-jvm", launcher, "-jvmArgs", String.join(" ", configuration.options())));
        command.addAll(List.of("-foe", "true", "-rf", "csv", "-rff", scores.toString()));
        if (configuration.layoutCheck == UNCHECKED) command.addAll(List.of("-e", "Flat"));
        // The other kinds of blackhole put what they consume in a weak reference, which a value cannot be.
        command.addAll(1, List.of("-Duser.language=en", "-Djmh.blackhole.mode=COMPILER"));
        if (new ProcessBuilder(command).redirectErrorStream(true).redirectOutput(log.toFile()).start().waitFor() != 0) {
            fail("JMH failed: see " + log);
        }
        Map<String, Double> times = new LinkedHashMap<>();
        for (String line : Files.readAllLines(scores).stream().skip(1).toList()) {
            String[] fields = line.replace("\"", "").split(",");
            times.put(fields[0].substring("arrays.".length()), Double.parseDouble(fields[4]));
        }
        return times;
    }

    static String table(Map<String, List<Row>> rows) {
        StringBuilder text = new StringBuilder("| Benchmark | Collector | References | Layout check | HotSpot ns | Vela ns | Ratio |\n");
        text.append("| --- | --- | --- | --- | ---: | ---: | ---: |\n");
        rows.forEach((name, own) -> own.forEach(row -> text.append(format("| %s | %s | %.1f | %.1f | %.2f |\n", name,
                row.configuration.toString().replace(" ", " | "), row.hotspot, row.vela, row.hotspot / row.vela).replace("NaN", ""))));
        return text.toString();
    }

    /** A panel for each benchmark, with a scale of its own, and a pair of bars for each configuration. */
    static String chart(Map<String, List<Row>> rows) {
        StringBuilder shapes = new StringBuilder("<text x='10' y='20'>Nanoseconds for 100 accesses: "
                + "<tspan fill='#888'>HotSpot</tspan> above, <tspan fill='#06c'>Vela</tspan> below. Shorter is better.</text>\n");
        int y = 30;
        for (var panel : rows.entrySet()) {
            shapes.append(format("<text x='10' y='%d' font-weight='bold'>%s</text>\n", y += 24, panel.getKey()));
            double longest = panel.getValue().stream().mapToDouble(row -> row.hotspot > row.vela ? row.hotspot : row.vela).max().orElse(1);
            for (Row row : panel.getValue()) {
                shapes.append(format("<text x='10' y='%d'>%s</text>\n", y + 22, row.configuration));
                shapes.append(bar(y + 6, row.hotspot, longest, "#888")).append(bar(y + 18, row.vela, longest, "#06c"));
                y += 30;
            }
        }
        return format("<svg xmlns='http://www.w3.org/2000/svg' width='720' height='%d' font-family='sans-serif' font-size='11'>\n"
                + "<rect width='100%%' height='100%%' fill='white'/>\n%s</svg>\n", y + 20, shapes);
    }

    static String bar(int y, double time, double longest, String colour) {
        double width = 500 * time / longest;
        return Double.isNaN(time) ? "" : format("<rect x='150' y='%d' width='%.1f' height='11' fill='%s'/><text x='%.1f' y='%d'>%.1f</text>\n",
                y, width, colour, 154 + width, y + 9, time);
    }

    static String format(String pattern, Object... values) {
        return String.format(Locale.ROOT, pattern, values);
    }

    static void fail(String message) {
        System.err.println("array-matrix: " + message);
        System.exit(1);
    }
}
