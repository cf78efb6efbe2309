/** What value classes do. {@code Suite.out} has what JDK 28's HotSpot prints for the JEP 401 form of these programs. */
public final class Suite {
    public static void main(String[] arguments) throws Exception {
        Semantics.run();
        Storage.arrays();
        Storage.fields();
        Storage.collections();
        Scalars.run();
        Storage.marks();
    }
}
