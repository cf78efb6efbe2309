import java.io.IOException;
import java.io.InputStream;
import java.lang.invoke.MethodHandles;
import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.IntSupplier;

/** A class is unloaded once nothing can use it, and not before. */
public class Unloading {
    public static class Plugin implements IntSupplier, Runnable {
        static final int[] TABLE = new int[1000];
        static int calls;

        public int getAsInt() {
            IntSupplier next = () -> calls++;
            return next.getAsInt() + ("n" + TABLE.length).length();
        }

        public void run() { throw new IllegalStateException(); }

        @Override public int hashCode() { return calls; }
    }

    public static class Small implements IntSupplier {
        public int getAsInt() { return 7; }
    }

    static byte[] bytes(String name) throws IOException {
        try (InputStream in = Unloading.class.getResourceAsStream(name + ".class")) {
            return in.readAllBytes();
        }
    }

    static final class Loader extends ClassLoader {
        Class<?> plugin() throws IOException {
            byte[] bytes = bytes("Unloading$Plugin");
            return defineClass(null, bytes, 0, bytes.length);
        }
    }

    static Object instance(Class<?> of) throws ReflectiveOperationException { return of.getConstructor().newInstance(); }

    /** Makes the class known to profiles and to compiled code, the library's too. */
    static long heat(Object plugin) {
        Set<Object> set = new HashSet<>();
        long sum = 0;
        for (int i = 0; i < 20_000; i++) sum += ((IntSupplier) plugin).getAsInt() + (set.contains(plugin) ? 1 : 0);
        return sum;
    }

    static long survivors(List<Reference<?>> references) throws InterruptedException {
        for (int i = 0; i < 20 && references.stream().anyMatch(reference -> !reference.refersTo(null)); i++) {
            System.gc();
            Thread.sleep(10);
        }
        return references.stream().filter(reference -> !reference.refersTo(null)).count();
    }

    static Object kept;

    interface Keeper { Object keep(Class<?> plugin) throws Exception; }

    static Reference<?> load(Keeper keeper) throws Exception {
        Class<?> plugin = new Loader().plugin();
        kept = keeper.keep(plugin);
        return new WeakReference<>(plugin.getClassLoader());
    }

    static void keptBy(String what, Keeper keeper) throws Exception {
        Reference<?> loader = load(keeper);
        System.gc();
        System.out.println(what + " keeps it: " + !loader.refersTo(null));
        if (kept instanceof Throwable) System.out.println(((Throwable) kept).getStackTrace()[0].getMethodName());
        kept = null;
        System.out.println("then " + survivors(List.of(loader)));
    }

    static Reference<?> hidden() throws Exception {
        Class<?> small = MethodHandles.lookup().defineHiddenClass(bytes("Unloading$Small"), true).lookupClass();
        heat(instance(small));
        return new WeakReference<>(small);
    }

    public static void main(String[] args) throws Exception {
        List<Reference<?>> references = new ArrayList<>();
        for (int round = 0; round < 6; round++) {
            references.add(load(plugin -> heat(instance(plugin))));
            references.add(hidden());
            System.out.println(kept + " " + survivors(references));
        }
        keptBy("an instance", Unloading::instance);
        keptBy("an array", plugin -> java.lang.reflect.Array.newInstance(plugin, 1, 1));
        keptBy("a stack trace", plugin -> {
            try {
                ((Runnable) instance(plugin)).run();
                return null;
            } catch (IllegalStateException e) {
                return e;
            }
        });
    }
}
