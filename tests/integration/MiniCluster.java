import java.io.FileOutputStream;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;

/** HDFS and YARN on loopback. Writes their configuration to arguments[0], and blocks. */
public class MiniCluster {
  public static void main(String[] arguments) throws Exception {
    YarnConfiguration conf = new YarnConfiguration();
    conf.set(MiniDFSCluster.HDFS_MINIDFS_BASEDIR, arguments[0] + "/hdfs");
    for (String part : new String[] {"resourcemanager", "nodemanager"}) {
      conf.set("yarn." + part + ".hostname", "127.0.0.1");
      conf.set("yarn." + part + ".bind-host", "127.0.0.1");
    }
    conf.set("yarn.nodemanager.disk-health-checker.enable", "false");
    conf.set("yarn.minicluster.yarn.nodemanager.resource.memory-mb", "8192");
    conf.set("yarn.scheduler.capacity.root.queues", "default");
    conf.set("yarn.scheduler.capacity.root.default.capacity", "100");
    conf.set("yarn.scheduler.capacity.maximum-am-resource-percent", "1");
    MiniDFSCluster hdfs = new MiniDFSCluster.Builder(conf).build();
    conf.set("fs.defaultFS", hdfs.getURI().toString());
    // The minicluster's default is a test class that is not on Spark's classpath.
    conf.set(
        "net.topology.node.switch.mapping.impl", "org.apache.hadoop.net.ScriptBasedMapping");
    MiniYARNCluster yarn = new MiniYARNCluster("test", 1, 1, 1);
    yarn.init(conf);
    yarn.start();
    try (FileOutputStream file = new FileOutputStream(arguments[0] + "/core-site.xml")) {
      yarn.getConfig().writeXml(file);
    }
    java.nio.file.Files.copy(
        java.nio.file.Path.of(arguments[0], "core-site.xml"),
        java.nio.file.Path.of(arguments[0], "yarn-site.xml"));
    System.out.println("The cluster is ready");
    Thread.sleep(Long.MAX_VALUE);
  }
}
