import java.util.Arrays;
import java.util.Random;

/** Long floating-point bodies from simulations, over {@code Harness.ARG} elements. */
final class Simulation {
    static double[] x, y, z, u, v, w;
    static float[] signal, filtered;
    static double step, strength;

    static void reset() {
        Random random = new Random(1);
        int n = Harness.ARG;
        x = random.doubles(n, 0.5, 1.5).toArray();
        y = random.doubles(n, 0.5, 1.5).toArray();
        z = random.doubles(n, -0.5, 0.5).toArray();
        u = new double[n];
        v = new double[n];
        w = new double[n];
        signal = new float[n];
        filtered = new float[n];
        for (int i = 0; i < n; i++) signal[i] = random.nextFloat();
        step = 0.01;
        strength = 1.25;
    }

    static long digest() {
        return Arrays.deepHashCode(new Object[] {u, v, w, filtered});
    }

    /** One Runge-Kutta step of logistic growth. */
    static long rungeKutta() {
        double h = step, r = strength;
        for (int i = 0; i < u.length; i++) {
            double p = x[i], k1 = r * p * (1 - p);
            double p2 = p + h / 2 * k1, k2 = r * p2 * (1 - p2);
            double p3 = p + h / 2 * k2, k3 = r * p3 * (1 - p3);
            double p4 = p + h * k3, k4 = r * p4 * (1 - p4);
            u[i] = p + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4);
        }
        return 0;
    }

    /** Three Euler steps of the Lorenz system. */
    static long lorenz() {
        double h = step;
        for (int i = 0; i < u.length; i++) {
            double a = x[i], b = y[i], c = z[i];
            for (int k = 0; k < 3; k++) {
                double da = 10 * (b - a), db = a * (28 - c) - b, dc = a * b - 8 / 3.0 * c;
                a += h * da;
                b += h * db;
                c += h * dc;
            }
            u[i] = a;
            v[i] = b;
            w[i] = c;
        }
        return 0;
    }

    static long gravity() {
        double mass = strength;
        for (int i = 0; i < u.length; i++) {
            double dx = x[i] - 0.1, dy = y[i] - 0.2, dz = z[i] - 0.3, square = dx * dx + dy * dy + dz * dz + 1e-9;
            double pull = mass / (square * Math.sqrt(square));
            u[i] = pull * dx;
            v[i] = pull * dy;
            w[i] = pull * dz;
        }
        return 0;
    }

    /** Clenshaw's sum of a Chebyshev series. */
    static long chebyshev() {
        for (int i = 0; i < u.length; i++) {
            double twice = 2 * z[i], next = 0, last = 0;
            for (int k = 14; k > 0; k--) {
                double term = twice * next - last + 1.0 / k;
                last = next;
                next = term;
            }
            u[i] = z[i] * next - last;
        }
        return 0;
    }

    /** An exponential, by a polynomial and six squarings. */
    static long decay() {
        for (int i = 0; i < u.length; i++) {
            double t = -x[i] / 64, e = 1 + t * (1 + t * (1 / 2.0 + t * (1 / 6.0 + t * (1 / 24.0 + t * (1 / 120.0)))));
            for (int k = 0; k < 6; k++) e *= e;
            u[i] = y[i] * e;
        }
        return 0;
    }

    static long mandelbrot() {
        for (int i = 0; i < u.length; i++) {
            double re = z[i], im = 0.25 * y[i], a = re, b = im;
            for (int k = 0; k < 8; k++) {
                double real = a * a - b * b + re;
                b = 2 * a * b + im;
                a = real;
            }
            u[i] = a * a + b * b;
        }
        return 0;
    }

    /** A saturating amplifier before a low-pass filter, which is a recurrence. */
    static long amplifier() {
        float level = 0;
        for (int i = 0; i < filtered.length; i++) {
            float s = 3 * signal[i], square = s * s;
            float shaped = s * (135135 + square * (17325 + square * (378 + square)))
                    / (135135 + square * (62370 + square * (3150 + 28 * square)));
            level = Math.fma(0.9f, level, 0.1f * shaped);
            filtered[i] = level;
        }
        return 0;
    }

    /** The distance along a path, as a recurrence through memory. */
    static long arcLength() {
        for (int i = 1; i < u.length; i++) {
            double dx = x[i] - x[i - 1], dy = y[i] - y[i - 1], dz = z[i] - z[i - 1];
            u[i] = u[i - 1] + Math.sqrt(dx * dx + dy * dy + dz * dz);
        }
        return 0;
    }
}
