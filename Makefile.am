AM_CPPFLAGS = -D_GNU_SOURCE -DPKGLIBDIR='"$(pkglibdir)"' -DPKGDATADIR='"$(pkgdatadir)"' \
	-DSRCDIR='"$(srcdir)"'
AM_CFLAGS = -std=c11 -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 \
	-fPIC -fvisibility=hidden $(WERROR)
ARFLAGS = cr

bin_PROGRAMS = backtrail
backtrail_LDADD = libcore.a
noinst_LIBRARIES = libcore.a
check_PROGRAMS =
TESTS =
EXTRA_DIST = LICENSE NEWS README.md docs eslint.config.js examples go.mod package.json \
	package-lock.json scripts tsconfig.json
CLEANFILES =

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = completion/backtrail

dist_pkgdata_DATA = docs/coresight.gdb

include sources.am

# The compiler does not list the files that base/embed.h takes in.
EXTRA_DIST += capture/board/chips.ini $(page_files)
serve/viewer/page_files.$(OBJEXT): $(page_files)
capture/board/chip.$(OBJEXT): capture/board/chips.ini

TEST_EXTENSIONS = .sh
LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/tap-driver.sh
SH_LOG_DRIVER = $(LOG_DRIVER)
SH_LOG_COMPILER = bash
AM_TESTS_ENVIRONMENT = export BUILD='$(abs_builddir)' CMOCKA_MESSAGE_OUTPUT=TAP;

.PHONY: accuracy bench real
accuracy: all $(check_PROGRAMS)
	status=0; for architecture in amd64 arm64; do echo "$$architecture, emulated"; \
		BUILD='$(abs_builddir)' $(srcdir)/tests/bench/accuracy $$architecture || status=1; \
	done; exit $$status

bench: all $(check_PROGRAMS)
	status=0; for benchmark in speed mark samples; do \
		BUILD='$(abs_builddir)' $(srcdir)/tests/bench/$$benchmark || status=1; \
	done; exit $$status

real: all
	$(srcdir)/scripts/setup real
	BUILD='$(abs_builddir)' $(srcdir)/tests/bench/real
