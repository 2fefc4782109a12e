# Sourced from this folder. Sets CLASSPATH, and defines `compile FILE...`.
if [ ! target/classpath.txt -nt pom.xml ]; then
  mvn --quiet --batch-mode dependency:build-classpath -Dmdep.outputFile=target/classpath.txt
fi
CLASSPATH="$PWD/target/classes:$(cat target/classpath.txt)"
export CLASSPATH

compile() {
  javac -J-XX:TieredStopAtLevel=1 -proc:none -nowarn -d target/classes -sourcepath src/main/java "$@"
}
