// Java 21
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;

/** Virtual threads keep their frames, monitors and identity as they move between carriers. */
public class VirtualThreads {
    static final Object LOCK = new Object();
    static int turn, counter;

    public static void main(String[] args) throws Exception {
        framesSurviveCollections();
        monitorsMoveWithTheirThread();
        waitAndNotify();
        interruptsAndTimeouts();
        stackTraces();
    }

    interface Task { void run(int index) throws Exception; }

    static void all(int count, Task task) throws InterruptedException {
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < count; i++) {
            int index = i;
            threads.add(Thread.startVirtualThread(() -> {
                try {
                    task.run(index);
                } catch (Exception e) {
                    System.out.println(e);
                }
            }));
        }
        for (Thread thread : threads) thread.join();
    }

    static long descend(int depth, String text, double weight) {
        if (depth == 0) {
            Thread.yield();
            return text.length();
        }
        int[] kept = {depth};
        return descend(depth - 1, text + depth % 10, weight + 0.5) + kept[0] + text.hashCode() + (long) weight;
    }

    static void framesSurviveCollections() throws InterruptedException {
        AtomicLong sum = new AtomicLong();
        all(200, index -> {
            Thread self = Thread.currentThread();
            for (int round = 0; round < 20; round++) sum.addAndGet(descend(index % 30, "t" + index, round));
            if (index % 50 == 0) System.gc();
            if (self != Thread.currentThread()) throw new AssertionError();
        });
        System.out.println(sum);
    }

    /** There are more blocked threads than carriers, and the owner sleeps. */
    static void monitorsMoveWithTheirThread() throws InterruptedException {
        all(300, index -> {
            for (int round = 0; round < 10; round++) {
                synchronized (LOCK) {
                    synchronized (LOCK) {
                        int seen = counter;
                        if (round == 0 && index % 30 == 0) Thread.sleep(1);
                        else Thread.yield();
                        counter = seen + (Thread.holdsLock(LOCK) ? 1 : 0);
                    }
                }
            }
        });
        System.out.println(counter);
    }

    static void waitAndNotify() throws InterruptedException {
        all(60, index -> {
            synchronized (LOCK) {
                while (turn != 59 - index) LOCK.wait();
                turn++;
                LOCK.notifyAll();
            }
        });
        System.out.println(turn);
    }

    static void interruptsAndTimeouts() throws InterruptedException {
        Thread waiter = Thread.startVirtualThread(() -> {
            synchronized (LOCK) {
                try {
                    LOCK.wait(5);
                    System.out.println("timed out, holding " + Thread.holdsLock(LOCK));
                    LOCK.wait();
                } catch (InterruptedException e) {
                    System.out.println("interrupted " + Thread.interrupted() + " in " + e.getStackTrace()[0].getMethodName());
                }
            }
        });
        while (waiter.getState() != Thread.State.WAITING) Thread.sleep(1);
        waiter.interrupt();
        System.out.println(waiter.join(Duration.ofMinutes(1)));
    }

    static void stackTraces() throws InterruptedException {
        CountDownLatch done = new CountDownLatch(1);
        Thread parked = Thread.startVirtualThread(() -> {
            StackTraceElement[] own = new Throwable().getStackTrace();
            System.out.println(own.length + " " + own[own.length - 1].getMethodName());
            while (done.getCount() > 0) LockSupport.park();
        });
        while (parked.getState() != Thread.State.WAITING) Thread.sleep(1);
        for (StackTraceElement element : parked.getStackTrace()) System.out.println(element.getMethodName());
        done.countDown();
        LockSupport.unpark(parked);
        parked.join();
    }
}
