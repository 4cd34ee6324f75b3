import static org.junit.Assert.*;

import java.io.File;
import java.net.*;
import java.nio.file.*;
import org.junit.Test;

public class MachineTest {
    @Test
    public void theHomeAndTemporaryFoldersCanBeWritten() throws Exception {
        String home = System.getProperty("user.home");
        assertTrue(home, Files.isWritable(Paths.get(home)));
        assertNotEquals("?", System.getProperty("user.name"));
        assertTrue(File.createTempFile("test", "").delete());
    }

    @Test
    public void aServerIsReachedOnLocalhost() throws Exception {
        assertNotNull(InetAddress.getLocalHost());
        try (ServerSocket server = new ServerSocket(0)) {
            new Socket("localhost", server.getLocalPort()).close();
        }
    }

    @Test
    public void anotherJvmStartsQuietly() throws Exception {
        String java = System.getProperty("java.home") + "/bin/java";
        Process child = new ProcessBuilder(java, "--version").start();
        assertEquals("", new String(child.getErrorStream().readAllBytes()));
    }

    @Test
    public void certificatesAndUtf8AreThere() throws Exception {
        assertNotNull(javax.net.ssl.SSLContext.getDefault());
        assertEquals("UTF-8", System.getProperty("sun.jnu.encoding"));
    }
}
