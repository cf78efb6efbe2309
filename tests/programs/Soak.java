import java.lang.management.ManagementFactory;
import java.lang.reflect.Proxy;
import java.nio.file.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.*;
import java.util.stream.*;

/** Mixed load for some seconds: threads, loading and unloading, compiling, deoptimizing. It fails if memory keeps growing. */
public class Soak {
    /** Defined again and again. Its loop is compiled for one kind of step, and then meets another. */
    public static class Guest implements LongSupplier {
        static final long[] TABLE = new long[2000];

        static long run(LongUnaryOperator step, int count) {
            long sum = 0;
            for (int i = 0; i < count; i++) sum += TABLE[i % TABLE.length] = step.applyAsLong(i);
            return sum;
        }

        @Override
        public long getAsLong() {
            long sum = 0;
            for (int i = 0; i < 300; i++) sum += run(x -> x * 3, 1000);
            return sum + run(x -> ("" + x).length(), 1000);
        }
    }

    static class Loader extends ClassLoader {
        Loader() {
            super(null);
        }

        Class<?> define(byte[] bytes) {
            return defineClass(null, bytes, 0, bytes.length);
        }
    }

    static void check(long actual, long expected) {
        if (actual != expected) throw new AssertionError(actual + " is not " + expected);
    }

    static void classes(byte[] guest) throws Exception {
        Loader loader = new Loader();
        check(((LongSupplier) loader.define(guest).getConstructor().newInstance()).getAsLong(), 449_552_890);
        Object proxy = Proxy.newProxyInstance(loader, new Class<?>[] {IntSupplier.class}, (self, method, all) -> 7);
        check(((IntSupplier) proxy).getAsInt(), 7);
    }

    static void threads() throws Exception {
        long[] total = {0};
        List<Thread> threads = Stream.generate(() -> new Thread(() -> {
            for (int i = 0; i < 5000; i++) synchronized (total) { total[0]++; }
        })).limit(4).toList();
        threads.forEach(Thread::start);
        for (Thread thread : threads) thread.join();
        check(total[0], 20_000);
    }

    static void objects(Map<Integer, List<String>> cache) {
        Random random = ThreadLocalRandom.current();
        for (int i = 0; i < 2000; i++) {
            int key = random.nextInt(20_000);
            List<String> old = cache.put(key, IntStream.range(0, 8).mapToObj(k -> (key + ":" + k).intern()).toList());
            try {
                check(Integer.parseInt(old.get(3).split(":")[0]), key);
            } catch (NullPointerException e) {
                check(old == null ? 0 : 1, 0);
            }
        }
    }

    static long residentMegabytes() throws Exception {
        String line = Files.readAllLines(Path.of("/proc/self/status")).stream().filter(l -> l.startsWith("VmRSS")).findAny().get();
        return Long.parseLong(line.replaceAll("\\D", "")) >> 10;
    }

    public static void main(String[] args) throws Exception {
        int seconds = Integer.parseInt(args[0]), samples = 10;
        byte[] guest = Soak.class.getResourceAsStream("Soak$Guest.class").readAllBytes();
        Map<Integer, List<String>> cache = new ConcurrentHashMap<>();
        AtomicLong rounds = new AtomicLong();
        List<Callable<?>> loads = List.of(() -> { classes(guest); return null; }, () -> { threads(); return null; },
                () -> { objects(cache); return null; });
        for (Callable<?> load : loads) {
            Thread thread = new Thread(() -> {
                try {
                    while (true) {
                        load.call();
                        rounds.incrementAndGet();
                    }
                } catch (Throwable e) {
                    e.printStackTrace();
                    Runtime.getRuntime().halt(1);
                }
            });
            thread.setDaemon(true);
            thread.start();
        }
        long[] resident = new long[samples];
        for (int i = 0; i < samples; i++) {
            Thread.sleep(seconds * 1000L / samples);
            System.gc();
            resident[i] = residentMegabytes();
            System.out.printf("%d rounds, %d MB resident, %d classes%n", rounds.get(), resident[i],
                    ManagementFactory.getClassLoadingMXBean().getLoadedClassCount());
        }
        long middle = Arrays.stream(resident, 0, samples / 2).max().getAsLong();
        // The allowance covers a heap that is still finding its size.
        if (resident[samples - 1] > middle * 1.1 + Runtime.getRuntime().maxMemory() / 2e6) throw new AssertionError("memory keeps growing");
    }
}
