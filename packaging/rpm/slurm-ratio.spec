# Rebuild this for each major release of Slurm, and for 23.11.7 and 24.11.4: rpmbuild --rebuild slurm-ratio-*.src.rpm
# Debian's rpmbuild has built and listed it; no RPM system has installed it.

# The release of the Slurm headers that are installed, such as 24.11.
%global slurm_number %(awk '$2 == "SLURM_VERSION_NUMBER" { print $3 }' ${SLURM_PREFIX:-/usr}/include/slurm/slurm_version.h)
%global slurm_release %(printf '%%d.%%02d' $((%{slurm_number} >> 16)) $((%{slurm_number} >> 8 & 255)))
# As `tools/slurm-info layouts`, which is not unpacked yet: the first version with these structures, and the first without.
%global slurm_boundary %(case %{slurm_release} in (23.11) echo 7;; (24.11) echo 4;; (*) echo 999;; esac)
%global slurm_is_early %(echo $(((%{slurm_number} & 255) < %{slurm_boundary})))
%if %{slurm_is_early}
%global slurm_oldest %{slurm_release}
%global slurm_too_new %{slurm_release}.%{slurm_boundary}
%else
%global slurm_oldest %{slurm_release}.%{slurm_boundary}
%global slurm_too_new %{slurm_release}.999
%endif
%{!?slurm_plugindir: %global slurm_plugindir %{_libdir}/slurm}
# The release profile keeps no debugging information.
%global debug_package %{nil}

Name:           slurm-ratio
Version:        0.1.0
Release:        1.slurm%{slurm_oldest}%{?dist}
Summary:        Per-job energy accounting and the Characteristic Ratio for Slurm
License:        GPL-2.0-or-later
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  cargo >= 1.89
BuildRequires:  clang-devel
BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  slurm-devel
BuildRequires:  systemd-rpm-macros
Requires:       munge
Requires:       slurm >= %{slurm_oldest}
Requires:       slurm < %{slurm_too_new}

%description
A plugin that gives each job its share of a node's measured energy, a service
that scores jobs and writes the result into sacct, and the sratio command.
Installing it changes no setting of Slurm's: "sratio doctor" prints the lines.

%prep
%setup -q

%build
cargo build --release --locked

%install
make install DESTDIR=%{buildroot} PREFIX=%{_prefix} PLUGINDIR=%{slurm_plugindir}

%preun
# Nothing could put a power cap or a clock back afterwards. It fails on a host that is no node.
[ "$1" != 0 ] || %{_bindir}/sratio untune 2>&1 | grep -F 'put ' || :
%{?systemd_preun:%systemd_preun slurm-ratio.service}

%postun
%{?systemd_postun_with_restart:%systemd_postun_with_restart slurm-ratio.service}

%files
%license LICENSE
%doc %{_datadir}/doc/slurm-ratio/
%{_bindir}/sratio
%{_prefix}/lib/slurm-ratio/
%{slurm_plugindir}/acct_gather_energy_ratio.so
%{slurm_plugindir}/job_submit_ratio.so
%{_prefix}/lib/systemd/system/slurm-ratio.service
%{_datadir}/man/man*/*
%{_datadir}/bash-completion/completions/sratio
%{_datadir}/fish/vendor_completions.d/sratio.fish
%{_datadir}/zsh/site-functions/_sratio
%{_datadir}/slurm-ratio/
