//go:build backends

package backends

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/backend/kubernetes"
	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/internal/testkit/conformance"
	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

const (
	image = "localhost/busybox:test"

	containerdConf = `version = 2
root = "@/containerd"
disabled_plugins = ["io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.zfs", "io.containerd.snapshotter.v1.devmapper", "io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "` + image + `"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "@/cni"}
`
	kubeletConf = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: 192.0.2.1
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failSwapOn: false
makeIPTablesUtilChains: false
protectKernelDefaults: true
oomScoreAdj: 0
resolvConf: ""
volumePluginDir: "@/volume-plugins"
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
`
	// podTemplate shares the sandbox's network, and the test's files.
	podTemplate = `spec:
  hostNetwork: true
  volumes: [{name: shared, hostPath: {path: "@/shared"}}]
  containers:
  - name: task
    imagePullPolicy: Never
    volumeMounts: [{name: shared, mountPath: "@/shared"}]
`
	// buildImage makes an image of Debian's static busybox, which also serves as each pod's sandbox.
	buildImage = `mkdir -p image/root/bin image/root/tmp && cd image && cp /bin/busybox root/bin/
for applet in $(/bin/busybox --list); do [ $applet = busybox ] || ln -s busybox root/bin/$applet; done
tar -C root -cf layer.tar .
echo '{"architecture": "'$(dpkg --print-architecture 2>/dev/null || echo amd64)'", "os": "linux", "config": {"Env": ["PATH=/bin"],
  "Cmd": ["sh", "-c", "trap exit TERM; sleep 3600 & wait"]},
  "rootfs": {"type": "layers", "diff_ids": ["sha256:'$(sha256sum <layer.tar | cut -c -64)'"]}}' >config.json
echo '[{"Config": "config.json", "RepoTags": ["` + image + `"], "Layers": ["layer.tar"]}]' >manifest.json
tar -cf - manifest.json config.json layer.tar | ctr --namespace k8s.io images import -`
	// hideTunables shows the kubelet the values that it wants of those that are not per namespace, so
	// that it has no cause to change the host's. With protectKernelDefaults it would fail instead.
	hideTunables = `for pair in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp -p .) && echo ${pair#*=} >$file && mount --bind $file /proc/sys/${pair%=*} || exit
done`
)

func (s *site) kubeconfig(name, token string) string {
	return s.write(name, `{"apiVersion": "v1", "kind": "Config", "current-context": "c",
"clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:6443", "certificate-authority": "@/certs/apiserver.crt"}}],
"users": [{"name": "u", "user": {"token": "`+token+`"}}],
"contexts": [{"name": "c", "context": {"cluster": "c", "user": "u", "namespace": "tasktier"}}]}`)
}

// startKubernetes gives the runner no more than the shipped manifest allows.
func startKubernetes(t *testing.T) (*site, conformance.Subject) {
	s := newSite(t, "kubernetes")
	s.env = append(s.env, "PATH="+installed(t, "kubernetes/bin")+":/usr/sbin:/usr/bin:/sbin:/bin", "KUBECONFIG="+s.kubeconfig("admin", "admin"))
	s.write("tokens.csv", "admin,admin,1,system:masters\n")
	s.write("cni/lo.conflist", `{"cniVersion": "0.3.1", "name": "lo", "plugins": [{"type": "loopback"}]}`)
	s.run("openssl", "genrsa", "-out", "accounts.key", "2048")
	s.serve("etcd", "etcd", "--data-dir=@/etcd", "--unsafe-no-fsync", "--log-level=error")
	api := s.serve("apiserver", "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--cert-dir=@/certs", "--bind-address=127.0.0.1",
		"--advertise-address=192.0.2.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=198.51.100.0/24",
		"--token-auth-file=@/tokens.csv", "--authorization-mode=RBAC", "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
		"--service-account-issuer=test", "--service-account-key-file=@/accounts.key", "--service-account-signing-key-file=@/accounts.key",
		"--kubelet-preferred-address-types=InternalIP")
	s.serve("containerd", "containerd", "--config="+s.write("containerd.toml", containerdConf))
	s.await("Server", "ctr", "version")
	s.run("sh", "-ec", buildImage)
	s.await("ok", "kubectl", "get", "--raw=/readyz")
	s.serve("scheduler", "kube-scheduler", "--kubeconfig=@/admin", "--leader-elect=false", "--secure-port=0")
	s.run("sh", "-c", hideTunables)
	s.serve("kubelet", "kubelet", "--kubeconfig=@/admin", "--config="+s.write("kubelet.yaml", kubeletConf), "--node-ip=192.0.2.1")
	manifest, err := filepath.Abs("../../configs/kubernetes-rbac.yaml")
	s.check(err)
	s.run("kubectl", "apply", "-f", manifest)
	s.await(" Ready", "kubectl", "get", "nodes")
	t.Log(s.run("kubectl", "get", "nodes", "--output=wide"))
	settings := kubernetes.Config{
		Kubeconfig: s.kubeconfig("leaf", s.run("kubectl", "create", "token", "tasktier")),
		Image:      image, Template: s.write("pod.yaml", podTemplate), ResourceNames: map[string]string{"seat": "example.com/seat"},
	}
	s.run("kubectl", "patch", "node", "localhost", "--subresource=status", `--patch={"status": {"capacity": {"example.com/seat": "1"}, "allocatable": {"example.com/seat": "1"}}}`)
	return s, conformance.Subject{
		Connect: func(owner string) (managed.Manager, error) { return kubernetes.New(settings, owner) },
		Poll:    300 * time.Millisecond, Shared: s.path("shared"), OneStream: true, NoSignals: true,
		Small: task.Resources{MilliCPU: 50}, Whole: task.Resources{MilliCPU: 50, Named: map[string]int64{"seat": 1}},
		Outage: func(_ *testing.T, during func()) {
			api.stop(syscall.SIGKILL)
			defer api.start()
			during()
		},
	}
}

func TestKubernetes(t *testing.T) {
	s, subject := startKubernetes(t)
	t.Run("conformance", func(t *testing.T) { conformance.Run(t, subject) })
	c := cluster{subject, "kubernetes", []string{
		"kubernetes.kubeconfig=" + s.path("leaf"), "kubernetes.image=" + image, "kubernetes.pod_template=" + s.path("pod.yaml"),
		"kubernetes.resource_names.seat=example.com/seat",
	}}
	t.Run("spill", func(t *testing.T) { spill(t, c) })
	t.Run("pool", func(t *testing.T) {
		s.run("cp", harness.Bin(t)+"/tiermaster", harness.Bin(t)+"/peon", "shared")
		grow(t, c, "kubernetes.tiermaster="+s.path("shared/tiermaster"), "pool.node.set.http.address=:0", "pool.node.set.tls.disabled=true")
	})
	t.Run("its own endings", func(t *testing.T) { kubernetesEndings(t, s, subject) })
	t.Run("policies", func(t *testing.T) { kubernetesPolicies(t, s, subject) })
	t.Run("a quota is no room", func(t *testing.T) {
		s.run("kubectl", "create", "quota", "none", "--hard=pods=0")
		defer s.run("kubectl", "delete", "quota", "none")
		s.run("kubectl", "patch", "quota", "none", "--subresource=status", `--patch={"status": {"hard": {"pods": "0"}, "used": {"pods": "0"}}}`)
		s.await("exceeded quota", "sh", "-c", "kubectl run probe --image="+image+" --dry-run=server 2>&1; true")
		r := conformance.NewRig(t, subject)
		if run := r.Await(r.Start(r.Shell("true")), leaf.Refused); run.Reason != task.ReasonInsufficientResources {
			t.Errorf("it was refused as %+v", run)
		}
	})
}

func kubernetesPolicies(t *testing.T, s *site, subject conformance.Subject) {
	// enforce waits until a pod with these overrides is refused with these words.
	enforce := func(words, overrides string) {
		s.await(words, "sh", "-c", "kubectl run probe --image="+image+" --dry-run=server --override-type=strategic --overrides='"+overrides+"' 2>&1; true")
	}
	quota := func(name, resource, hard, scopes string) {
		s.run("kubectl", "create", "quota", name, "--hard="+resource+"="+hard, "--scopes="+scopes)
		s.run("kubectl", "patch", "quota", name, "--subresource=status", fmt.Sprintf(`--patch={"status": {"hard": {%q: %q}, "used": {%[1]q: "0"}}}`, resource, hard))
	}
	defer s.run("kubectl", "delete", "quota,limitrange", "--all")
	r := conformance.NewRig(t, subject)

	quota("cpu", "limits.cpu", "8", "")
	quota("terminating", "pods", "0", "Terminating")
	enforce("must specify limits.cpu", "{}")
	enforce("exceeded quota", `{"spec": {"activeDeadlineSeconds": 9, "containers": [{"name": "probe", "resources": {"limits": {"cpu": "1m"}}}]}}`)
	l := r.Shell(conformance.Held)
	l.Resources.MilliCPU, l.KillGrace = 500, time.Hour
	r.Stop(leaf.Stop{Attempt: r.Hold(l).Attempt, Reason: task.ReasonLockRevoked})
	r.Expect(l, task.ReasonLockRevoked)

	s.run("kubectl", "create", "-f", s.write("range.json",
		`{"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "low"}, "spec": {"limits": [{"type": "Container", "default": {"cpu": "100m"}}]}}`))
	enforce("cpu limit", `{"spec": {"containers": [{"name": "probe", "resources": {"requests": {"cpu": "500m"}}}]}}`)
	l = r.Shell("true")
	l.Resources.MilliCPU = 500
	r.Expect(r.Start(l), "")

	s.run("kubectl", "taint", "node", "localhost", "kept=apart:NoSchedule")
	defer s.run("kubectl", "taint", "node", "localhost", "kept-")
	for toleration, want := range map[string]int{"{key: kept, value: other}": 0, "{key: kept, operator: Exists}": 1} {
		m, err := kubernetes.New(kubernetes.Config{Kubeconfig: s.path("leaf"), Template: s.write("tolerant.yaml", "spec: {tolerations: ["+toleration+"]}")}, r.Owner)
		s.check(err)
		if nodes, err := m.Nodes(t.Context()); err != nil || len(nodes) != want {
			t.Errorf("with the toleration %s the nodes are %v, %v", toleration, nodes, err)
		}
	}
}

func kubernetesEndings(t *testing.T, s *site, subject conformance.Subject) {
	r := conformance.NewRigWith(t, subject, managed.Policy{QueueTimeout: 10 * time.Second})
	if state := r.State(); len(state.Largest) != 1 || state.Capacity.MilliCPU < 1000 || state.Capacity.Named["seat"] != 1 {
		t.Errorf("the cluster shows as %+v", state)
	}
	pod := func(l leaf.Launch) string {
		return s.run("kubectl", "get", "pods", "--selector=tasktier/owner="+r.Owner, "--output=go-template",
			`--template={{range .items}}{{if eq (index .metadata.annotations "tasktier/attempt") "`+l.Attempt+`"}}{{.metadata.name}}{{end}}{{end}}`)
	}
	imageless := r.Shell("true")
	imageless.Image = "localhost/absent:test"
	r.Start(imageless)
	hungry := r.Start(glutton(r))

	evicted := r.Hold(r.Shell(`trap 'told=yes' TERM; ` + conformance.Held + `until [ $told ]; do sleep 0.1; done; echo bye`))
	eviction := s.write("eviction.json", `{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "`+pod(evicted)+`"}}`)
	s.run("kubectl", "create", "--raw=/api/v1/namespaces/tasktier/pods/"+pod(evicted)+"/eviction", "-f", eviction)
	r.Until("the evicted task's output is being saved", func() bool { return r.Saved(evicted) })
	r.Let(evicted)
	if r.Expect(evicted, task.ReasonPreempted); r.Output(evicted, runner.Stdout) != "held\nbye\n" {
		t.Errorf("an evicted task said %q", r.Output(evicted, runner.Stdout))
	}

	// Someone clears a finished pod away while no master runs.
	cleared := r.Hold(r.Shell(conformance.Held + "exit 7"))
	r.Expect(hungry, task.ReasonOutOfMemory)
	if run := r.Expect(imageless, task.ReasonStartFailed); !strings.Contains(run.Message, "absent") {
		t.Errorf("a missing image gave %+v", run)
	}
	r.Restart(func() {
		r.Let(cleared)
		s.await("Failed", "kubectl", "get", "pod", pod(cleared), "--output=jsonpath={.status.phase}")
		s.run("kubectl", "delete", "pod", pod(cleared), "--wait=false")
	}, leaf.Adopt{Launch: cleared, Started: true})
	r.Expect(cleared, task.ReasonExitCode)
	r.Release(leaf.Release{Attempt: cleared.Attempt})
	s.await("No resources", "kubectl", "get", "pods,secrets", "--selector=tasktier/owner="+r.Owner)
}
