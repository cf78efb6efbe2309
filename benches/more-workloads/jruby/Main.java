import java.nio.file.Files;
import java.nio.file.Path;
import org.jruby.Ruby;
import org.jruby.RubyInstanceConfig;

public class Main {
    public static void main(String[] args) throws Exception {
        RubyInstanceConfig config = new RubyInstanceConfig();
        config.setDisableGems(true);
        Ruby ruby = Ruby.newInstance(config);
        ruby.evalScriptlet(Files.readString(Path.of(args[0])));
        Harness.run((sum, random) -> {
            String call = "report(" + random.nextInt(99999) + ", " + Harness.size(20000, 300) + ")";
            sum.add(ruby.evalScriptlet(call).toString());
        });
    }
}
