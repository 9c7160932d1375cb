hbmshim_layer(hbmshim_ledger
  SOURCES
    admission.cpp
    card_log.cpp
    file_names.cpp
    folder.cpp
    ledger.cpp
    ledger_file.cpp
    muster.cpp
    report.cpp
    snapshot.cpp
    tally.cpp
    ledger_check.cpp
  USES hbmshim_meeting)
