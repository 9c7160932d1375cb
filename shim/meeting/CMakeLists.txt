hbmshim_layer(hbmshim_meeting SOURCES doorbell.cpp neighbours.cpp request.cpp roster.cpp seat.cpp USES hbmshim_base)
