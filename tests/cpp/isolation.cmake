# Fails if an instruction set's objects could run on a CPU that did not choose them: through a
# symbol that other objects may share, or through a static initialiser. Takes NM, ISA and OBJECTS.
execute_process(COMMAND "${NM}" --defined-only ${OBJECTS}
                OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)

# In a mangled name, each namespace follows its length.
string(LENGTH "${ISA}" length)
set(own "6detail${length}${ISA}|gramian_eigen_${ISA}")
# These hold no vector instruction, whatever the flags.
set(harmless "DW\\.ref\\.__gxx_personality_v0|__clang_call_terminate")

string(REGEX MATCHALL " [A-Zu] [^\n]+" shared "${listing}")
if(NOT shared MATCHES "define_kernels")
  message(FATAL_ERROR "no kernel table is defined in ${OBJECTS}")
endif()
list(FILTER shared EXCLUDE REGEX "${own}|${harmless}")
string(REGEX MATCHALL "_GLOBAL__sub_I[^\n]+|__cxx_global_var_init" initialisers "${listing}")
if(shared OR initialisers)
  string(JOIN "\n" found ${shared} ${initialisers})
  message(FATAL_ERROR "the ${ISA} kernels define:\n${found}")
endif()
