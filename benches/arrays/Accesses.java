package arrays;

import java.util.Random;
import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.BenchmarkMode;
import org.openjdk.jmh.annotations.Fork;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.Warmup;
import org.openjdk.jmh.infra.BenchmarkParams;
import org.openjdk.jmh.infra.Blackhole;

/**
 * The cost of {@code aaload} and {@code aastore} through a variable of type {@code Object[]}. Each benchmark makes
 * {@link #SIZE} accesses. A volatile field keeps the array's checks in the loop, and an option keeps that from unrolling.
 */
@State(Scope.Thread)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.NANOSECONDS)
@Warmup(iterations = 3, time = 300, timeUnit = TimeUnit.MILLISECONDS)
@Measurement(iterations = 4, time = 150, timeUnit = TimeUnit.MILLISECONDS)
@Fork(1)
public abstract class Accesses {
    static final int SIZE = 100;
    /** So many small arrays do not fit in any cache. */
    static final int COLD_ARRAYS = 1 << 22;
    static final String ROLLED = "-XX:LoopMaxUnroll=1";

    Object[] hoisted;
    volatile Object[] reloaded;
    Object item;
    Object[][] scattered;
    int[] order;
    int cursor;

    /** A new array, with no null in it. */
    abstract Object[] filled(int length);

    @Setup
    public void fill(BenchmarkParams parameters) throws ClassNotFoundException {
        if (Boolean.getBoolean("arrays.flat")) {
            // Once a flat array exists, no VM can leave out the layout check on the grounds that none does.
            Class.forName("arrays.Flat");
        }
        reloaded = hoisted = filled(SIZE);
        item = hoisted[SIZE / 2];
        if (parameters.getBenchmark().endsWith("Cold")) {
            scattered = new Object[COLD_ARRAYS][];
            for (int i = 0; i < COLD_ARRAYS; i++) scattered[i] = filled(4);
            order = new Random(1).ints(COLD_ARRAYS, 0, COLD_ARRAYS).toArray();
        }
        // Barriers treat old objects differently, so these should not change their age in mid-run.
        System.gc();
    }

    @Benchmark
    public void loadHot(Blackhole sink) {
        for (int i = 0; i < SIZE; i++) sink.consume(reloaded[i]);
    }

    @Benchmark
    public void loadCold(Blackhole sink) {
        for (int i = 0; i < SIZE; i++) sink.consume(scattered[order[cursor++ & COLD_ARRAYS - 1]][i & 3]);
    }

    @Benchmark
    public void storeHoisted() {
        Object[] to = hoisted;
        Object stored = item;
        for (int i = 0; i < to.length; i++) to[i] = stored;
    }

    @Benchmark
    @Fork(value = 1, jvmArgsAppend = ROLLED)
    public void storeHoistedRolled() {
        storeHoisted();
    }

    @Benchmark
    public void storeReloaded() {
        Object stored = item;
        for (int i = 0; i < SIZE; i++) reloaded[i] = stored;
    }

    @Benchmark
    @Fork(value = 1, jvmArgsAppend = ROLLED)
    public void storeReloadedRolled() {
        storeReloaded();
    }
}
