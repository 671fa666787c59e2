# shellcheck shell=bash
# Starts a Nomad server and client. `rate` times one batch job, with logs on as they are by default.
# `memory` prints the PSS of the two idle agents, in bytes.
source timing.sh
measure=$1 tasks=$2 slots=$3

# agent turns off the update check, and the search for Consul and Vault.
agent() {
  cat - >"$1.hcl" <(printf '%s\n' "data_dir = \"$PWD/$1\"" 'bind_addr = "127.0.0.1"' 'disable_update_check = true' \
    'advertise { http = "127.0.0.1", rpc = "127.0.0.1", serf = "127.0.0.1" }' 'vault { enabled = false }' \
    'consul { auto_advertise = false, server_auto_join = false, client_auto_join = false }')
  nomad agent -config "$1.hcl" &>"$1.log" &
  agents+=($!)
}
get() { curl --fail --silent "http://127.0.0.1:4646/v1/$1"; }
says() { [[ $(get "$1") == *"$2"* ]]; }

agents=()
agent server <<<'server { enabled = true, bootstrap_expect = 1 }'
await says status/leader 4647
# A slot is 100 MHz. The fingerprints that are left out would ask the clouds' metadata addresses.
agent client <<END
ports { http = 4656 }
plugin "raw_exec" { config { enabled = true } }
client {
  enabled           = true
  servers           = ["127.0.0.1:4647"]
  network_interface = "lo"
  cpu_total_compute = ${slots}00
  options {
    "driver.allowlist"     = "raw_exec"
    "fingerprint.denylist" = "consul,vault,env_aws,env_azure,env_digitalocean,env_gce"
  }
}
END
await says nodes '"Status":"ready"'

run_job() {
  local resources='"Resources": {"CPU": 100, "MemoryMB": 10}, "LogConfig": {"MaxFiles": 1, "MaxFileSizeMB": 1}'
  curl --fail --silent --show-error http://127.0.0.1:4646/v1/jobs --data @- <<END
{"Job": {"ID": "true", "Type": "batch", "TaskGroups": [{"Name": "all", "Count": $tasks, "EphemeralDisk": {"SizeMB": 10},
  "Tasks": [{"Name": "true", "Driver": "raw_exec", "Config": {"command": "/bin/true"}, $resources}]}]}}
END
  await says job/true/summary "\"Complete\":$tasks,"
}

case $measure in
  rate)
    timed run_job
    says job/true/summary '"Failed":0,'
    ;;
  memory) for pid in "${agents[@]}"; do cat "/proc/$pid/smaps_rollup"; done | awk '$1 == "Pss:" { kib += $2 } END { print kib * 1024 }' ;;
esac
