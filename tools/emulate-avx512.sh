#!/usr/bin/env bash
# Runs a program on one emulated Ice Lake core, some hundred times slower: QEMU and valgrind have no AVX-512.
# The program gets the GRADUS_ variables and no files. It needs Debian, and what `.ci/install bochs` gets.
set -euo pipefail

if (($# == 0)); then
    echo "usage: $0 PROGRAM [ARGUMENTS]" >&2
    exit 2
fi
program=$(realpath "$1")
work=$(mktemp -d)
trap 'kill -9 $(jobs -p) 2>/dev/null || true; rm -rf "$work"' EXIT
cd "$work"

# Bochs emulates a whole machine, so the program is started by a kernel, from a disc. Neither package is installed.
kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ {print $2}')
apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$kernel" busybox-static
for package in *.deb; do dpkg -x "$package" packages; done
mkdir -p root/{proc,dev,sys,tmp} disc
cp "$(find packages -name busybox -path '*/bin/*')" root
strip -o root/program "$program"
ldd "$program" | grep -o '/[^ ]*' | xargs cp --parents --dereference --target-directory root
cat >root/init <<INIT
#!/busybox sh
/busybox mount -t proc proc /proc; /busybox mount -t sysfs sys /sys; /busybox mount -t devtmpfs dev /dev
$(for name in "${!GRADUS_@}"; do echo "export $name=${!name@Q}"; done)
/busybox grep -qw avx512vl /proc/cpuinfo && /program $(for word in "${@:2}"; do printf '%s ' "${word@Q}"; done)
echo "exit status \$?"; /busybox sleep 1; /busybox poweroff -f
INIT
chmod +x root/init
(cd root && find . | ./busybox cpio -o -H newc) >disc/initrd
cp packages/boot/vmlinuz* disc/linux
cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 disc
# Linux does not start with the features that Bochs 2.7 only half has.
hidden=xsaves,xsavec,pku,fsrm,aperfmperf,tsc_deadline_timer
echo "default linux initrd=initrd console=ttyS0,115200 loglevel=1 mitigations=off clearcpuid=$hidden" >disc/isolinux.cfg
xorriso -report_about FAILURE -as mkisofs -o disc.iso -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table disc 2>/dev/null

cat >bochsrc <<'SETTINGS'
megs: 2048
cpu: model=corei7_icelake_u, ips=200000000, reset_on_triple_fault=0
romimage: file=/usr/share/bochs/BIOS-bochs-latest
vgaromimage: file=/usr/share/vgabios/vgabios.bin
ata0-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=serial
display_library: term
sound: driver=dummy
speaker: enabled=0
info: action=ignore
error: action=ignore
SETTINGS
# Debian's build starts in its debugger.
printf 'continue\nquit\n' >commands
touch serial
TERM=vt100 bochs-bin -q -f bochsrc -rc commands </dev/null >log 2>&1 &
tail -f --pid $! serial
grep -q '^exit status 0' serial || { grep -q '^exit status' serial || tail log >&2; exit 1; }
