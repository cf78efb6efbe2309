import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.util.*;
import java.util.zip.*;
import javax.crypto.Cipher;
import javax.crypto.spec.*;

/** Methods of the class library for which HotSpot has hand-written code. The argument is a size in bytes or elements. */
final class Library {
    static byte[] bytes, other, key = new byte[32];
    static double[] doubles;
    static String text, wide;
    static BigInteger a, b, modulus;

    static void reset() {
        int size = Integer.getInteger("arg");
        Random random = new Random(1);
        random.nextBytes(bytes = new byte[size]);
        other = bytes.clone();
        doubles = random.doubles(size, 0.1, 9).toArray();
        text = random.ints(size, 'a', 'z').collect(StringBuilder::new, StringBuilder::appendCodePoint, StringBuilder::append) + "zebra";
        wide = "€" + text;
        a = new BigInteger(Math.min(size, 2048), random);
        b = new BigInteger(Math.min(size, 2048), random);
        modulus = a.add(b).setBit(0);
    }

    static long digest() { return 0; }

    static long sum(Checksum checksum) {
        checksum.update(bytes);
        return checksum.getValue();
    }

    static long hash(String algorithm) {
        try {
            return Arrays.hashCode(MessageDigest.getInstance(algorithm).digest(bytes));
        } catch (java.security.GeneralSecurityException e) {
            throw new AssertionError(e);
        }
    }

    static long encrypt(String mode, java.security.spec.AlgorithmParameterSpec parameters) {
        try {
            Cipher cipher = Cipher.getInstance(mode);
            cipher.init(Cipher.ENCRYPT_MODE, new SecretKeySpec(key, "AES"), parameters);
            byte[] sealed = cipher.doFinal(bytes);
            return sealed[sealed.length - 1] * 256 + sealed[0];
        } catch (java.security.GeneralSecurityException e) {
            throw new AssertionError(e);
        }
    }

    static long crc32() { return sum(new CRC32()); }
    static long crc32c() { return sum(new CRC32C()); }
    static long adler32() { return sum(new Adler32()); }
    static long md5() { return hash("MD5"); }
    static long sha1() { return hash("SHA-1"); }
    static long sha256() { return hash("SHA-256"); }
    static long sha512() { return hash("SHA-512"); }
    static long aesGcm() { return encrypt("AES/GCM/NoPadding", new GCMParameterSpec(128, new byte[12])); }
    static long aesCbc() { return encrypt("AES/CBC/PKCS5Padding", new IvParameterSpec(new byte[16])); }
    static long base64() { return Base64.getDecoder().decode(Base64.getEncoder().encode(bytes))[1]; }
    static long multiply() { return a.multiply(b).longValue() + a.multiply(a).bitLength(); }
    static long modPow() { return a.modPow(b, modulus).longValue(); }
    static long indexOfChar() { return text.indexOf('z') + wide.indexOf('z'); }
    static long indexOfText() { return text.indexOf("zebra") + wide.indexOf("zebra"); }
    static long compareTo() { return text.compareTo(text + "") + wide.compareTo(wide.substring(0, wide.length() - 1)); }
    static long utf8() { return new String(text.getBytes(StandardCharsets.UTF_8), StandardCharsets.UTF_8).length(); }
    static long chars() { return new String(text.toCharArray()).length(); }
    static long arrayHash() { return Arrays.hashCode(bytes); }
    static long arrayEquals() { return Arrays.equals(bytes, other) ? 1 : 0; }

    /** Rounded, as the last bit of these functions may differ between JVMs. */
    static long logarithms() {
        double sum = 0;
        for (double x : doubles) sum += Math.log(x) + Math.exp(x) + Math.pow(x, 1.7);
        return (long) sum;
    }

    static long trigonometry() {
        double sum = 0;
        for (double x : doubles) sum += Math.sin(x) + Math.cos(x);
        return (long) (sum * 1000);
    }
}
