import java.nio.charset.StandardCharsets;

/** A native extension: CRC-32, written in C or in Rust. */
public class Checksum {
    static native int crc32(byte[] bytes);

    public static void main(String[] args) {
        System.loadLibrary("checksum");
        System.out.printf("%08x%n", crc32("123456789".getBytes(StandardCharsets.US_ASCII)));
    }
}
