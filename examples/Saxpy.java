/** A hot loop that Vela compiles to vector code. */
public class Saxpy {
    static void saxpy(float a, float[] x, float[] y) {
        for (int i = 0; i < y.length; i++) y[i] += a * x[i];
    }

    public static void main(String[] args) {
        float[] x = new float[2000], y = new float[2000];
        for (int i = 0; i < x.length; i++) x[i] = i % 7;
        for (int round = 1; round <= 4; round++) {
            long start = System.nanoTime();
            for (int call = 0; call < 200_000; call++) saxpy(call % 2 == 0 ? 1 : -1, x, y);
            System.out.printf("round %d: %.0f ns for %d elements%n", round, (System.nanoTime() - start) / 2e5, y.length);
        }
    }
}
