import java.lang.invoke.MethodHandles;
import java.lang.module.ModuleDescriptor;
import java.util.*;
import java.util.stream.*;

/** Prints what the start-up cache must never freeze, through classes and call sites that it does keep. */
public class Cached {
    static class Base {
        String greet() { return "first"; }
    }

    static class Derived extends Base {}

    static Base make() {
        return new Derived();
    }

    interface Invoker { Object call(Object argument) throws Throwable; }

    public static void main(String[] args) throws Throwable {
        Invoker polymorphic = MethodHandles.identity(Object.class)::invokeExact;
        System.out.println(polymorphic.call("handle"));
        System.out.println(Stream.of(make()).map(Base::greet).map(text -> text + " lambda one").collect(Collectors.toList()));
        System.out.printf("%,.1f %s %s%n", 1234.5, Locale.getDefault(), TimeZone.getDefault().getID());
        System.out.println(System.getProperty("who") + " " + System.getenv("WHO") + " " + List.of(args));
        System.out.println(new java.io.File("").getAbsoluteFile().getName());
        for (Module module : new TreeMap<>(ModuleLayer.boot().modules().stream().collect(Collectors.toMap(Module::getName, m -> m))).values()) {
            ModuleDescriptor descriptor = module.getDescriptor();
            var resolved = ModuleLayer.boot().configuration().findModule(module.getName()).get();
            boolean consistent = descriptor.requires().containsAll(List.copyOf(descriptor.requires()))
                    && ModuleLayer.boot().configuration().modules().containsAll(resolved.reads());
            String loader = module.getClassLoader() == null ? "boot" : module.getClassLoader().getName();
            System.out.println(module + " " + loader + " " + resolved.reads().size() + " " + descriptor.exports().size() + " " + consistent);
            Set<String> packages = new TreeSet<>(module.getPackages());
            packages.removeIf(name -> !module.isExported(name, Cached.class.getModule()));
            long read = ModuleLayer.boot().modules().stream().filter(module::canRead).count();
            System.out.println(packages.hashCode() + " " + read + " " + module.isOpen("java.lang", Cached.class.getModule()));
        }
        for (Class<?> service : List.of(java.nio.file.spi.FileSystemProvider.class, java.util.spi.ToolProvider.class)) {
            System.out.println(ServiceLoader.load(service).stream().map(each -> each.type().getName()).sorted().toList());
        }
        System.out.println(java.sql.Date.class.getModule() + " " + String.class.getModule() + " " + int[].class.getModule());
        // Other threads load these while the modules are being defined.
        for (String name : List.of("jdk.internal.ref.Cleaner", "java.lang.VirtualThread")) {
            Class<?> early = Class.forName(Object.class.getModule(), name);
            if (early != null) System.out.println(early.getModule().getName());
        }
        try {
            MethodHandles.lookup().findClass("jdk.internal.misc.VM");
        } catch (IllegalAccessException e) {
            System.out.println("not exported");
        }
    }
}
