// Java 22
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;

/** Closes shared arenas under threads that read them. The segments are large, so closing unmaps them. */
public class Closing {
    static volatile long passes;

    static long sum(MemorySegment segment) {
        long sum = 0;
        for (long i = 0; i < segment.byteSize(); i += 64) sum += segment.get(ValueLayout.JAVA_INT, i);
        return sum;
    }

    public static void main(String[] args) throws Exception {
        MemorySegment other = Arena.ofShared().allocate(1 << 20);
        Thread.ofPlatform().daemon().start(() -> {
            while (true) other.fill((byte) 1);
        });
        for (int round = 0; round < 8; round++) {
            Arena arena = Arena.ofShared();
            MemorySegment segment = arena.allocate(40 << 20);
            passes = 0;
            Thread reader = Thread.ofPlatform().start(() -> {
                try {
                    while (true) passes += 1 + sum(segment);
                } catch (IllegalStateException closed) {
                    System.out.println(closed.getMessage());
                }
            });
            while (passes == 0) Thread.sleep(1);
            arena.close();
            reader.join();
        }
    }
}
