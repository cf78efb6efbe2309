import java.math.BigInteger;
import java.security.MessageDigest;
import java.util.*;
import java.util.zip.*;
import javax.crypto.Cipher;
import javax.crypto.spec.*;

/** The library methods that Vela runs as its own code, at awkward sizes and offsets. */
public class Routines {
    static final Random RANDOM = new Random(8);

    static byte[] bytes(int count) {
        byte[] bytes = new byte[count];
        RANDOM.nextBytes(bytes);
        return bytes;
    }

    /** In two pieces and in place, then back. */
    static int cipher(String mode, int keyBytes, byte[] plain, int cut) throws Exception {
        var key = new SecretKeySpec(bytes(keyBytes), mode.split("/")[0]);
        byte[] nonce = bytes(mode.startsWith("DES") ? 8 : 16);
        if (cut % 2 == 0) Arrays.fill(nonce, 5, nonce.length, (byte) -1);
        var parameters = mode.contains("GCM") ? new GCMParameterSpec(128, nonce) : new IvParameterSpec(nonce);
        Cipher cipher = Cipher.getInstance(mode);
        cipher.init(Cipher.ENCRYPT_MODE, key, parameters);
        byte[] sealed = new byte[plain.length + 40];
        int length = cipher.update(plain, 0, cut, sealed, 3);
        length += cipher.doFinal(plain, cut, plain.length - cut, sealed, 3 + length);
        int hash = Arrays.hashCode(sealed);
        cipher.init(Cipher.DECRYPT_MODE, key, parameters);
        length = cipher.doFinal(sealed, 3, length, sealed, cut % 6);
        if (!Arrays.equals(plain, 0, plain.length, sealed, cut % 6, cut % 6 + length)) throw new AssertionError(mode);
        return hash;
    }

    /** Decodes the text as it is, and then with one wrong character, which must leave the rest of the target alone. */
    static String base64(Base64.Encoder encoder, Base64.Decoder decoder, byte[] data, int cut) {
        byte[] text = encoder.encode(data), target = new byte[data.length + 3];
        String result = Arrays.hashCode(text) + " " + Arrays.equals(decoder.decode(text), data);
        if (cut < text.length) text[cut] = '!';
        try {
            result += " " + decoder.decode(text, target);
        } catch (IllegalArgumentException e) {
            result += " " + e.getMessage();
        }
        return result + " " + Arrays.hashCode(target);
    }

    public static void main(String[] args) throws Exception {
        for (int size : new int[] {0, 1, 15, 16, 17, 63, 64, 129, 256, 257, 700, 6001}) {
            byte[] data = bytes(size);
            int cut = RANDOM.nextInt(size + 1);
            var line = new StringJoiner(" ");
            for (Checksum sum : List.of(new CRC32(), new CRC32C(), new Adler32())) {
                sum.update(data, 0, cut);
                sum.update(data, cut, size - cut);
                line.add("" + sum.getValue());
            }
            for (String name : List.of("SHA-1", "SHA-224", "SHA-256", "SHA-384", "SHA-512")) {
                MessageDigest digest = MessageDigest.getInstance(name);
                digest.update(data, cut, size - cut);
                line.add("" + Arrays.hashCode(digest.digest(data)));
            }
            for (String mode : List.of("AES/CTR/NoPadding", "AES/GCM/NoPadding", "AES/CBC/PKCS5Padding")) {
                line.add("" + cipher(mode, 16 + 8 * RANDOM.nextInt(3), data, cut));
            }
            line.add("" + cipher("DESede/CBC/PKCS5Padding", 24, data, cut));
            BigInteger a = new BigInteger(1, data), b = new BigInteger(8 * cut + 1, RANDOM);
            for (BigInteger modulus : List.of(b.setBit(0), BigInteger.ONE.shiftLeft(8 * size % 2100 + 2).subtract(BigInteger.ONE))) {
                line.add("" + a.modPow(BigInteger.valueOf(65537), modulus).hashCode());
            }
            line.add(a.multiply(b).hashCode() + " " + a.multiply(a).hashCode());
            line.add(base64(Base64.getEncoder(), Base64.getDecoder(), data, cut));
            line.add(base64(Base64.getUrlEncoder().withoutPadding(), Base64.getUrlDecoder(), data, cut));
            line.add(base64(Base64.getMimeEncoder(), Base64.getMimeDecoder(), data, cut));
            byte[] changed = data.clone();
            if (cut < size) changed[cut]++;
            line.add(Arrays.mismatch(data, changed) + " " + Arrays.mismatch(data, data.clone()));
            String text = Base64.getEncoder().encodeToString(data).replaceAll("[b-z]", "a");
            line.add(text.indexOf("aaA", cut) + " " + text.indexOf(text.substring(cut)) + " " + text.indexOf("!a"));
            System.out.println(line);
        }
        int inexact = 0;
        double[] first = new double[50];
        for (int i = 1; i < 30_000; i++) {
            double x = 1.0 / i;
            if (Math.pow(x, 2) != x * x || Math.pow(x, 0.5) != Math.sqrt(x)) inexact++;
            // No tier has results of its own.
            double y = i % 50 / 7.0, sum = Math.exp(y) + 3 * Math.log(y + 1) + 5 * Math.sin(y) + Math.cos(y) + Math.pow(y, 1.3);
            if (i <= 50) first[i % 50] = sum;
            if (sum != first[i % 50]) inexact++;
        }
        System.out.println(inexact);
        double[] special = {0, -0.0, 1, -1, 2, -3, 0.5, Double.POSITIVE_INFINITY, Double.NEGATIVE_INFINITY, Double.NaN};
        for (double x : special) {
            System.out.printf("%.12g %.12g %.12g %.12g %.12g", Math.sin(x), Math.cos(x), Math.tan(x), Math.exp(x), Math.log(x));
            for (double y : special) System.out.printf(" %.12g", Math.pow(x, y));
            System.out.println();
        }
    }
}
