import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.io.DataOutputBuffer;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.net.NetUtils;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.ApplicationMasterProtocol;
import org.apache.hadoop.yarn.api.ContainerManagementProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.*;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.client.NMProxy;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.ApplicationMasterNotRegisteredException;
import org.apache.hadoop.yarn.ipc.YarnRPC;
import org.apache.hadoop.yarn.util.ConverterUtils;
import sun.misc.Signal;

/**
 * The application master of one unit. It asks for one container, starts the unit's script there at
 * most once, and unregisters with how that ended. Its progress is zero until the start. SIGTERM
 * withdraws a unit that has not started, and is otherwise ignored.
 *
 * <p>Its arguments are its log directory, and the container's MiB, cores and command. After a
 * change, run `go generate` here.
 */
public final class Master {
  private static final Text SCRIPT = new Text("tasktier");

  private final YarnConfiguration conf = new YarnConfiguration();
  private final Map<NodeId, Token> nodeTokens = new HashMap<>();
  private final List<ContainerId> surplus = new ArrayList<>();
  private final String logs;
  private final Resource size;
  private final String command;
  private final ApplicationMasterProtocol manager;

  private volatile boolean withdrawn;
  private int responseId;
  // How many containers the ResourceManager was last asked for, or -1 if it may not know.
  private int asked = -1;
  private Container granted;
  private ContainerId started;
  private String address;

  private Master(String[] args) throws Exception {
    Signal.handle(new Signal("TERM"), signal -> withdrawn = true);
    logs = args[0];
    size = Resource.newInstance(Integer.parseInt(args[1]), Integer.parseInt(args[2]));
    command = args[3];
    // A task outlasts any outage of the ResourceManager.
    conf.setLong(YarnConfiguration.RESOURCEMANAGER_CONNECT_MAX_WAIT_MS, -1);
    manager = ClientRMProxy.createRMProxy(conf, ApplicationMasterProtocol.class);
  }

  public static void main(String[] args) {
    try {
      new Master(args).run();
      System.exit(0);
    } catch (Throwable e) {
      e.printStackTrace();
      System.exit(1);
    }
  }

  private void run() throws Exception {
    register();
    FinishApplicationMasterRequest outcome = null;
    while (true) {
      try {
        if (outcome == null) {
          outcome = heartbeat();
        }
        if (outcome != null && manager.finishApplicationMaster(outcome).getIsUnregistered()) {
          return;
        }
      } catch (ApplicationMasterNotRegisteredException restarted) {
        register();
      }
      Thread.sleep(started == null || outcome != null ? 200 : 500);
    }
  }

  private void register() throws Exception {
    manager.registerApplicationMaster(RegisterApplicationMasterRequest.newInstance("", -1, ""));
    responseId = 0;
    asked = -1;
  }

  /** Returns the outcome, once there is one. */
  private FinishApplicationMasterRequest heartbeat() throws Exception {
    if (withdrawn && started == null) {
      return FinishApplicationMasterRequest.newInstance(FinalApplicationStatus.KILLED, "withdrawn by Tasktier", "");
    }
    AllocateResponse reply = allocate();
    // A heartbeat lies between naming the container and starting it. So if a killed application has
    // named none, it started none.
    if (granted != null && started == null && !withdrawn) {
      started = granted.getId();
      start(granted);
    }
    for (Container container : reply.getAllocatedContainers()) {
      if (granted != null) {
        surplus.add(container.getId());
        continue;
      }
      granted = container;
      address = (YarnConfiguration.useHttps(conf) ? "https://" : "http://") + container.getNodeHttpAddress() + "/node/containerlogs/" + container.getId();
      Files.write(Paths.get(logs, "container"), address.getBytes(StandardCharsets.UTF_8));
    }
    for (ContainerStatus end : reply.getCompletedContainersStatuses()) {
      if (end.getContainerId().equals(started)) {
        FinalApplicationStatus status = end.getExitStatus() == 0 ? FinalApplicationStatus.SUCCEEDED : FinalApplicationStatus.FAILED;
        return FinishApplicationMasterRequest.newInstance(status, address + " exited with exitCode: " + end.getExitStatus() + "\n" + end.getDiagnostics(), "");
      }
    }
    return null;
  }

  private AllocateResponse allocate() throws Exception {
    int wanted = granted == null ? 1 : 0;
    List<ResourceRequest> asks = new ArrayList<>();
    if (asked != wanted) {
      asks.add(ResourceRequest.newInstance(Priority.newInstance(1), ResourceRequest.ANY, size, wanted));
    }
    AllocateResponse reply = manager.allocate(AllocateRequest.newInstance(responseId, started == null ? 0 : 0.5f, asks, new ArrayList<>(surplus), null));
    responseId = reply.getResponseId();
    asked = wanted;
    surplus.clear();
    for (NMToken token : reply.getNMTokens()) {
      nodeTokens.put(token.getNodeId(), token.getToken());
    }
    if (reply.getAMRMToken() != null) {
      // The key is rolled daily. The new token replaces the old only under the service that it came with.
      org.apache.hadoop.security.token.Token<?> token = ConverterUtils.convertFromYarn(reply.getAMRMToken(), new Text(reply.getAMRMToken().getService()));
      UserGroupInformation.getCurrentUser().addToken(token);
      token.setService(ClientRMProxy.getAMRMTokenService(conf));
    }
    return reply;
  }

  /** Gives the container the script alone of this master's credentials. */
  private void start(Container container) throws Exception {
    Credentials credentials = new Credentials();
    credentials.addSecretKey(SCRIPT, UserGroupInformation.getCurrentUser().getCredentials().getSecretKey(SCRIPT));
    DataOutputBuffer buffer = new DataOutputBuffer();
    credentials.writeTokenStorageToStream(buffer);
    ByteBuffer tokens = ByteBuffer.wrap(Arrays.copyOf(buffer.getData(), buffer.getLength()));
    ContainerLaunchContext launch = ContainerLaunchContext.newInstance(null, null, Collections.singletonList(command), null, tokens, null);

    InetSocketAddress where = NetUtils.createSocketAddr(container.getNodeId().toString());
    UserGroupInformation user = UserGroupInformation.createRemoteUser(container.getId().getApplicationAttemptId().toString());
    user.addToken(ConverterUtils.convertFromYarn(nodeTokens.get(container.getNodeId()), where));
    ContainerManagementProtocol node = NMProxy.createNMProxy(conf, ContainerManagementProtocol.class, user, YarnRPC.create(conf), where);
    StartContainerRequest request = StartContainerRequest.newInstance(launch, container.getContainerToken());
    for (SerializedException refusal : node.startContainers(StartContainersRequest.newInstance(Collections.singletonList(request))).getFailedRequests().values()) {
      throw new IllegalStateException(container.getNodeId() + " did not start the container", refusal.deSerialize());
    }
  }
}
