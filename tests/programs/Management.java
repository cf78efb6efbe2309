import java.lang.management.*;
import java.util.Arrays;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.locks.ReentrantLock;

/** The management beans, as far as two JVMs must agree on them. */
public class Management {
    static void deadlock(ThreadMXBean threads) throws Exception {
        Object monitor = new Object();
        ReentrantLock lock = new ReentrantLock();
        CyclicBarrier bothHold = new CyclicBarrier(2);
        Runnable meet = () -> {
            try {
                bothHold.await();
            } catch (Exception e) {
                throw new AssertionError(e);
            }
        };
        Thread first = new Thread(() -> { synchronized (monitor) { meet.run(); lock.lock(); } }, "first");
        Thread second = new Thread(() -> { lock.lock(); meet.run(); synchronized (monitor) {} }, "second");
        for (Thread thread : new Thread[] {first, second}) {
            thread.setDaemon(true);
            thread.start();
        }
        long[] ids;
        while ((ids = threads.findDeadlockedThreads()) == null) Thread.sleep(1);
        Arrays.sort(ids);
        for (ThreadInfo info : threads.getThreadInfo(ids, true, true)) {
            System.out.println(info.getThreadName() + " " + info.getThreadState() + " " + info.getLockOwnerName() + " "
                    + info.getLockInfo().getClassName() + " " + info.getLockedMonitors().length + " "
                    + info.getLockedSynchronizers().length + " " + info.getStackTrace()[0].getMethodName().isEmpty());
        }
        System.out.println(threads.findMonitorDeadlockedThreads());
    }

    static void notifications() throws Exception {
        var heard = new java.util.concurrent.LinkedBlockingQueue<String>();
        javax.management.NotificationListener listener = (notification, unused) -> heard.add(notification.getType());
        var emitters = new java.util.ArrayList<Object>(ManagementFactory.getGarbageCollectorMXBeans());
        emitters.add(ManagementFactory.getMemoryMXBean());
        emitters.forEach(bean -> ((javax.management.NotificationEmitter) bean).addNotificationListener(listener, null, null));
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
            if (pool.getType() != MemoryType.HEAP || !pool.isUsageThresholdSupported()) continue;
            pool.setUsageThreshold(1);
            pool.setCollectionUsageThreshold(1);
        }
        var types = new java.util.TreeSet<String>();
        for (System.gc(); types.size() < 3; System.gc()) types.add(heard.take());
        System.out.println(types);
    }

    public static void main(String[] args) throws Exception {
        var threads = (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
        deadlock(threads);
        long before = threads.getCurrentThreadAllocatedBytes();
        byte[] block = new byte[1 << 20];
        System.out.println((threads.getCurrentThreadAllocatedBytes() - before) / block.length);
        System.out.println(threads.getCurrentThreadCpuTime() > 0 && threads.getPeakThreadCount() >= threads.getDaemonThreadCount());
        System.gc();
        var collectors = ManagementFactory.getPlatformMXBeans(com.sun.management.GarbageCollectorMXBean.class);
        System.out.println(collectors.stream().anyMatch(c -> c.getCollectionCount() > 0 && c.getLastGcInfo().getDuration() >= 0));
        System.out.println(ManagementFactory.getMemoryPoolMXBeans().stream().allMatch(p -> p.getPeakUsage().getUsed() >= 0));
        System.out.println(ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getUsed() > 0);
        System.out.println(ManagementFactory.getRuntimeMXBean().getInputArguments().contains("-Xmx64m"));
        System.out.println(ManagementFactory.getClassLoadingMXBean().getLoadedClassCount() > 400);
        var diagnostics = ManagementFactory.getPlatformMXBean(com.sun.management.HotSpotDiagnosticMXBean.class);
        System.out.println(diagnostics.getVMOption("ObjectAlignmentInBytes").getValue());
        System.out.println(ManagementFactory.getPlatformMBeanServer().getAttribute(new javax.management.ObjectName("java.lang:type=Memory"), "Verbose"));
        notifications();
    }
}
