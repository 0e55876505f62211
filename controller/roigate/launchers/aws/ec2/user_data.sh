# The instance is launched to terminate on power-off. The timer is the system's, so it outlives this script.
trap 'shutdown -P now' EXIT
shutdown -P "+$minutes" || exit 1
# A reboot would lose the timer, and the job with it. cloud-init has passed this folder for the present boot.
per_boot="${PER_BOOT:-/var/lib/cloud/scripts/per-boot}"
mkdir -p "$per_boot" && printf '#!/bin/sh\nshutdown -P now\n' >"$per_boot/roigate" || exit 1
chmod +x "$per_boot/roigate" && sync "$per_boot/roigate" "$per_boot" || exit 1

export AWS_DEFAULT_REGION
export HOME="${HOME:-/root}"
# /tmp is held in memory on Amazon Linux, and is too small for what pip or the command may put there.
folder=$(mktemp -d "${TMPDIR:-/var/tmp}/roigate.XXXXXX") && cd "$folder" || exit 1
export TMPDIR="$folder/tmp" && mkdir "$TMPDIR"
command -v aws >/dev/null || dnf install -y awscli-2
# The instance's credentials can come a little after it boots.
for pause in 2 5 15 30 0; do
    aws s3 cp --only-show-errors --recursive "$order/" order && break
    sleep "$pause"
done
python3 order/worker.pyz "$attempt" "$((minutes * 60 - SECONDS))" "$gpu"
