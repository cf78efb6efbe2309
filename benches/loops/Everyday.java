import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Random;

/** Twenty loops of the kinds that people write, over about {@code Harness.ARG} elements. */
final class Everyday {
    static final int WIDTH = 100;
    static final byte[] HEX = "0123456789abcdef".getBytes();
    static int[] pixels, overlay, ints, prices, quantities, bins;
    static byte[] grey, text, bytes, doubled;
    static short[] samples, left, right;
    static char[] chars;
    static long[] times, words, mask;
    static float[] xs, ys, floats;
    static double[] grid, next;
    static boolean[] selected;
    static ByteBuffer direct;
    static String line;

    static void reset() {
        int n = Harness.ARG;
        Random random = new Random(1);
        pixels = random.ints(n).toArray();
        overlay = random.ints(n).toArray();
        prices = random.ints(n, 0, 10_000).toArray();
        quantities = random.ints(n, 1, 50).toArray();
        times = random.longs(n, 0, 1L << 40).toArray();
        words = random.longs(n).toArray();
        mask = random.longs(n).toArray();
        grid = random.doubles(n).toArray();
        random.nextBytes(grey = new byte[n]);
        text = new byte[n];
        left = new short[n];
        right = new short[n];
        xs = new float[n];
        ys = new float[n];
        direct = ByteBuffer.allocateDirect(4 * n).order(ByteOrder.BIG_ENDIAN);
        for (int i = 0; i < n; i++) {
            text[i] = (byte) (random.nextInt(6) == 0 ? ' ' : 'A' + random.nextInt(58));
            left[i] = (short) random.nextInt();
            right[i] = (short) random.nextInt();
            xs[i] = random.nextFloat() * 4 - 2;
            ys[i] = random.nextFloat();
            direct.putInt(4 * i, random.nextInt());
        }
        line = new String(text);
        ints = new int[n];
        bins = new int[256];
        bytes = new byte[n];
        doubled = new byte[2 * n];
        samples = new short[n];
        chars = new char[n];
        floats = new float[n];
        next = new double[n];
        selected = new boolean[n];
    }

    static long digest() {
        return Arrays.deepHashCode(new Object[] {ints, bins, bytes, doubled, samples, chars, floats, next, selected});
    }

    // Images

    static long brighten() {
        for (int i = 0; i < grey.length; i++) bytes[i] = (byte) Math.min(255, (grey[i] & 0xff) + 40);
        return 0;
    }

    static long blend() {
        for (int i = 0; i < ints.length; i++) {
            int top = overlay[i], under = pixels[i], alpha = top >>> 24;
            ints[i] = 0xff000000 | mix(top >> 16, under >> 16, alpha) << 16 | mix(top >> 8, under >> 8, alpha) << 8
                    | mix(top, under, alpha);
        }
        return 0;
    }

    private static int mix(int top, int under, int alpha) {
        return ((top & 0xff) * alpha + (under & 0xff) * (255 - alpha)) / 255;
    }

    static long sobel() {
        byte[] in = grey, out = bytes;
        int width = WIDTH, height = in.length / width;
        for (int y = 1; y < height - 1; y++) {
            for (int x = 1; x < width - 1; x++) {
                int at = y * width + x;
                int a = in[at - width - 1] & 255, b = in[at - width] & 255, c = in[at - width + 1] & 255;
                int d = in[at - 1] & 255, f = in[at + 1] & 255;
                int g = in[at + width - 1] & 255, h = in[at + width] & 255, k = in[at + width + 1] & 255;
                int edge = Math.abs(c + 2 * f + k - a - 2 * d - g) + Math.abs(g + 2 * h + k - a - 2 * b - c);
                out[at] = (byte) (edge > 255 ? 255 : edge);
            }
        }
        return 0;
    }

    static long absoluteDifferences() {
        int sum = 0;
        for (int i = 0; i < grey.length; i++) sum += Math.abs((grey[i] & 0xff) - (text[i] & 0xff));
        return sum;
    }

    // Codecs

    static long mixAudio() {
        for (int i = 0; i < samples.length; i++) {
            int sum = left[i] + right[i];
            if (sum > Short.MAX_VALUE) sum = Short.MAX_VALUE;
            else if (sum < Short.MIN_VALUE) sum = Short.MIN_VALUE;
            samples[i] = (short) sum;
        }
        return 0;
    }

    static long zigzagDeltas() {
        int previous = 0;
        for (int i = 0; i < prices.length; i++) {
            int delta = prices[i] - previous;
            previous = prices[i];
            ints[i] = delta << 1 ^ delta >> 31;
        }
        return 0;
    }

    static long hex() {
        int at = 0;
        for (byte value : grey) {
            doubled[at++] = HEX[value >> 4 & 15];
            doubled[at++] = HEX[value & 15];
        }
        return 0;
    }

    static long readBigEndian() {
        ByteBuffer in = direct;
        for (int i = 0; i < ints.length; i++) ints[i] = in.getInt(4 * i);
        return 0;
    }

    // Parsers

    static long lowerCase() {
        for (int i = 0; i < text.length; i++) {
            byte c = text[i];
            bytes[i] = c >= 'A' && c <= 'Z' ? (byte) (c + 32) : c;
        }
        return 0;
    }

    static long decodeAscii() {
        int i = 0;
        while (i < text.length && text[i] >= 0) {
            chars[i] = (char) text[i];
            i++;
        }
        return i;
    }

    static long countWords() {
        int count = 0;
        boolean inWord = false;
        for (byte c : text) {
            boolean isLetter = c != ' ';
            if (isLetter && !inWord) count++;
            inWord = isLetter;
        }
        return count;
    }

    static long needsEscapes() {
        String s = line;
        for (int i = 0; i < s.length(); i++) {
            char c = s.charAt(i);
            if (c == '"' || c == '<' || c == '&' || c < ' ') return i;
        }
        return -1;
    }

    // Column scans

    static long revenueWhere() {
        long revenue = 0;
        for (int row = 0; row < prices.length; row++) {
            if (times[row] >= 1L << 38 && quantities[row] < 24) revenue += (long) prices[row] * quantities[row];
        }
        return revenue;
    }

    static long selectBetween() {
        for (int row = 0; row < prices.length; row++) selected[row] = prices[row] >= 2000 && prices[row] < 7000;
        return 0;
    }

    static long indexOfLargest() {
        int best = 0;
        long latest = Long.MIN_VALUE;
        for (int row = 0; row < times.length; row++) {
            if (times[row] > latest) {
                latest = times[row];
                best = row;
            }
        }
        return best;
    }

    static long intersectionSize() {
        int count = 0;
        for (int i = 0; i < words.length; i++) count += Long.bitCount(words[i] & mask[i]);
        return count;
    }

    // Stencils and signals

    static long heat() {
        double[] in = grid, out = next;
        int width = WIDTH;
        for (int row = width; row < in.length - width; row += width) {
            for (int x = 1; x < width - 1; x++) {
                int at = row + x;
                out[at] = in[at] + 0.1 * (in[at - 1] + in[at + 1] + in[at - width] + in[at + width] - 4 * in[at]);
            }
        }
        return 0;
    }

    static long filter() {
        float[] taps = ys;
        for (int i = 0; i < xs.length - 8; i++) {
            float sum = 0;
            for (int k = 0; k < 8; k++) sum += taps[k] * xs[i + k];
            floats[i] = sum;
        }
        return 0;
    }

    static long quantize() {
        for (int i = 0; i < xs.length; i++) bytes[i] = (byte) Math.max(-127, Math.min(127, Math.round(xs[i] * 80)));
        return 0;
    }

    static long histogram() {
        Arrays.fill(bins, 0);
        for (byte value : grey) bins[value & 0xff]++;
        return 0;
    }
}
