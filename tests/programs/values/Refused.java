/** Classes that cannot be values. */
public final class Refused {
    @vela.ValueClass static class Open {}
    @vela.ValueClass interface Interface {}
    @vela.ValueClass static final class Mutable { int count; }
    @vela.ValueClass record Locking() { synchronized void lock() {} }
    @vela.ValueClass enum Choice { ONE }
    @vela.ValueClass static final class Derived extends Thread {}

    public static void main(String[] arguments) throws ClassNotFoundException {
        for (String name : new String[] {"Open", "Interface", "Mutable", "Locking", "Choice", "Derived"}) {
            try {
                System.out.println(Class.forName("Refused$" + name));
            } catch (IncompatibleClassChangeError refusal) {
                System.out.println(refusal.getMessage());
            }
        }
    }
}
